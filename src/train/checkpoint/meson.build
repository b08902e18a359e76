train_libraries += static_library(
  'train_checkpoint',
  files(
    'call.cpp',
    'checkpoint.cpp',
    'checksum.cpp',
    'file.cpp',
    'folder.cpp',
    'load.cpp',
    'manifest.cpp',
    'names.cpp',
    'plan.cpp',
    'safetensors.cpp',
    'save.cpp',
    'tensor.cpp',
  ),
  dependencies: [base, fuzzed, json, sodium],
  kwargs: cold + train_arguments,
)
