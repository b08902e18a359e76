train_libraries += static_library(
  'train_elastic',
  files('commits.cpp', 'digests.cpp', 'elastic.cpp', 'ending.cpp', 'routes.cpp', 'attempt.cpp'),
  dependencies: base,
  kwargs: cold + train_arguments,
)
