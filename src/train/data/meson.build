train_libraries += static_library(
  'train_data',
  files('metrics.cpp', 'sampler.cpp', 'sampler_agreement.cpp'),
  dependencies: base,
  kwargs: train_part,
)
