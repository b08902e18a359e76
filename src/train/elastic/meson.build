train_libraries += static_library(
  'train_elastic',
  files('attempt.cpp', 'backups.cpp', 'commits.cpp', 'elastic.cpp', 'next_action.cpp', 'redistribution.cpp'),
  dependencies: base,
  kwargs: cold + train_arguments,
)
