zlib = dependency('zlib', include_type: 'system')

# The data, the model and the start of a job, for all trainers.
trainer = declare_dependency(
  link_with: static_library(
    'trainer',
    files(
      'blas.cpp',
      'cores.cpp',
      'dataset.cpp',
      'flags.cpp',
      'idx.cpp',
      'job.cpp',
      'mlp.cpp',
      'model.cpp',
      'weights.cpp',
    ),
    dependencies: [
      libtutti,
      zlib,
      dependency('CLI11', include_type: 'system'),
      dependency('openblas', include_type: 'system'),
    ],
  ),
  include_directories: '..',
  dependencies: libtutti,
)
