train_libraries += static_library(
  'train_elastic',
  files('commits.cpp', 'digests.cpp', 'elastic.cpp', 'next_action.cpp', 'redistribution.cpp', 'attempt.cpp'),
  dependencies: base,
  kwargs: cold + train_arguments,
)
