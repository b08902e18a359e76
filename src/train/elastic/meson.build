train_libraries += static_library(
  'train_elastic',
  files('commits.cpp', 'digests.cpp', 'elastic.cpp', 'ending.cpp', 'routes.cpp', 'stint.cpp'),
  dependencies: base,
  kwargs: cold + train_arguments,
)
