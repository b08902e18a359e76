train_libraries += static_library(
  'train_data',
  files('metrics.cpp', 'sampler.cpp'),
  dependencies: base,
  kwargs: train_part,
)
