train_libraries += static_library(
  'train_classifier',
  files('arcface.cpp', 'checks.cpp', 'classifier.cpp', 'gather.cpp', 'product.cpp', 'shard.cpp'),
  dependencies: base,
  kwargs: train_part,
)
