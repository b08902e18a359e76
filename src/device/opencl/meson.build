opencl_sources = files('absent.cpp')
if has_opencl
  opencl_sources = [
    files('addresses.cpp', 'loader.cpp', 'opencl_device.cpp', 'platform.cpp', 'program.cpp'),
    custom_target(input: '../kernels.h', output: 'kernels_text.inc', command: [find_program('../embed'), '@INPUT@'], capture: true),
  ]
endif

opencl_backend = declare_dependency(
  link_with: static_library(
    'opencl_backend',
    opencl_sources,
    '../handle_table.cpp',
    dependencies: [base, dependency('dl')],
    kwargs: cold,
  ),
  dependencies: base,
)
