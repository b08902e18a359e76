zlib = dependency('zlib', include_type: 'system')

# CLI11 is slow to optimise.
trainer_flags = static_library('flags', 'flags.cpp', dependencies: [libtutti, cli11], override_options: ['optimization=0'])

# The data, the model and the start of a job, for all trainers.
trainer = declare_dependency(
  link_with: static_library(
    'trainer',
    files(
      'blas.cpp',
      'cores.cpp',
      'dataset.cpp',
      'idx.cpp',
      'job.cpp',
      'mlp.cpp',
      'model.cpp',
      opencl_runtime.found() ? 'opencl_device.cpp' : 'no_opencl.cpp',
      'text.cpp',
      'weights.cpp',
    ),
    link_with: trainer_flags,
    dependencies: [libtutti, zlib, dependency('openblas', include_type: 'system'), opencl_runtime.found() ? opencl_runtime : []],
  ),
  include_directories: '..',
  dependencies: libtutti,
)
