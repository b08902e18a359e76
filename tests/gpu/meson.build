# A test runs on the double with `depends: gpu_double, env: {'LD_LIBRARY_PATH': gpu_double_folder}`.
subdir('double')

# For `#include "gpu/double/control.hpp"`.
gpu_double_control = declare_dependency(include_directories: '..', dependencies: dependency('dl'))

test(
  'double',
  executable(
    'double_test',
    files('double/ranks.cpp', 'double_data_test.cpp'),
    link_with: gpu_double_library,
    dependencies: [unit_test, gpu_double_control, cuda_headers, threads],
    kwargs: test_program,
  ),
  suite: 'gpu',
  timeout: 120,
)

test(
  'double, loading',
  executable(
    'double_loading_test',
    'double_loading_test.cpp',
    dependencies: [unit_test, gpu_double_control, cuda_runtime],
    kwargs: test_program,
  ),
  depends: gpu_double,
  env: {'LD_LIBRARY_PATH': gpu_double_folder, 'CUDA_VISIBLE_DEVICES': '0'},
  suite: 'gpu',
)
