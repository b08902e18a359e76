cuda_sources = has_cuda ? files('communicator.cpp', 'cuda_device.cpp', 'library.cpp') : files('absent.cpp')
cuda_dependencies = has_cuda ? [base, cuda_headers, dependency('dl')] : [base]

cuda_backend = declare_dependency(
  link_with: static_library(
    'cuda_backend',
    cuda_sources,
    cpp_args: '-DCUDA_LIBRARY_FOLDER="@0@"'.format(cuda_home / 'lib64'),
    dependencies: cuda_dependencies,
    kwargs: internal,
  ),
  dependencies: base,
)
