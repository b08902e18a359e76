test(
  'double',
  executable(
    'double_test',
    files(
      '../../support/gpu_double/ranks.cpp',
      'control_test.cpp',
      'cuda_test.cpp',
      'data_test.cpp',
      'failure_test.cpp',
      'graphs_test.cpp',
      'nccl_test.cpp',
      'waiting_test.cpp',
    ),
    link_with: gpu_double_library,
    dependencies: [unit_test, gpu_double_control, cuda_headers, threads],
    kwargs: test_program,
  ),
  suite: ['gpu', 'long'],
  timeout: 120,
)

test(
  'double, loading',
  executable(
    'double_loading_test',
    'loading_test.cpp',
    dependencies: [unit_test, gpu_double_control, cuda_runtime],
    kwargs: test_program,
  ),
  depends: gpu_double,
  env: {'LD_LIBRARY_PATH': gpu_double_folder, 'CUDA_VISIBLE_DEVICES': '0'},
  suite: 'gpu',
)
