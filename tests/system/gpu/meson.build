has_example = get_option('examples')

gpu_probe = executable('gpu_probe', 'gpu_probe.cpp', dependencies: [cuda_backend, cuda_headers], kwargs: test_program)

test('bench', find_program('bench'), args: tutti_program, suite: ['gpu', 'long'], timeout: 180, kwargs: on_the_double)

if has_example
  test('example', find_program('example'), args: [tutti_program, gpu_example], suite: 'gpu', timeout: 180, kwargs: on_the_double)
  # Sanitizers' libraries, and a build with them, are not for packing.
  if get_option('b_sanitize') == 'none'
    test(
      'test-gpus',
      find_program('script'),
      args: [meson.project_source_root() / 'scripts/test-gpus', gpu_double_folder],
      env: {'BUILD_DIR': meson.project_build_root()},
      depends: [device_test, gpu_double, gpu_example, gpu_probe, gpu_test, tutti_program],
      suite: 'thorough',
      timeout: 300,
    )
  endif
endif

test(
  'without a driver',
  find_program('without-driver'),
  args: [
    tutti_program,
    executable('no_gpu_rank', 'no_gpu_rank.cpp', dependencies: test_rank, kwargs: test_program),
    has_example ? gpu_example : [],
  ],
  suite: 'gpu',
  timeout: 120,
)

driver_stub = cuda_home / 'lib64/stubs/libcuda.so'
has_nccl = cpp.find_library('nccl', dirs: cuda_home / 'lib64', required: false).found()
if has_nccl and import('fs').exists(driver_stub)
  test(
    'real symbols',
    executable(
      'symbols_test',
      'symbols_test.cpp',
      dependencies: [unit_test, cuda_backend, cuda_headers, gpu_double_control],
      kwargs: test_program,
    ),
    depends: custom_target('driver stub', output: 'libcuda.so.1', command: ['ln', '-sf', driver_stub, '@OUTPUT@']),
    env: {'LD_LIBRARY_PATH': meson.current_build_dir()},
    suite: 'gpu',
  )
else
  not_built += {'gpu': 'the toolkit has no libnccl or no stub of the driver, whose symbols one test looks for'}
endif
