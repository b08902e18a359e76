cuda_sources = has_cuda ? files('communicator.cpp', 'cuda_device.cpp', 'library.cpp') : files('absent.cpp')
cuda_kernels = []
if has_cuda
  kernels_image = custom_target(
    input: 'kernels.cu',
    output: 'kernels.fatbin',
    command: [nvcc, '-fatbin', '-arch=all-major', '-fmad=false', '-I', meson.project_source_root() / 'src', '@INPUT@', '-o', '@OUTPUT@'],
    depend_files: '../kernels.h',
  )
  cuda_kernels += custom_target(input: kernels_image, output: 'kernels_image.inc', command: [find_program('../embed'), '@INPUT@'], capture: true)
endif
cuda_dependencies = has_cuda ? [base, cuda_headers, dependency('dl')] : [base]

cuda_backend = declare_dependency(
  link_with: static_library(
    'cuda_backend',
    cuda_sources,
    cuda_kernels,
    cpp_args: '-DCUDA_LIBRARY_FOLDER="@0@"'.format(cuda_home / 'lib64'),
    dependencies: cuda_dependencies,
    kwargs: internal,
  ),
  dependencies: base,
)
