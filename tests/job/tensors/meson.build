has_dlpack = cpp.check_header('dlpack/dlpack.h')
dlpack_test = executable('dlpack_test', 'dlpack_test.cpp', dependencies: [job_test, has_dlpack ? [] : disabler()], kwargs: test_program)
test('DLPack, pair', tutti_program, args: ['run', placements['pair'], dlpack_test], suite: 'tensors')

torch_test = executable(
  'torch_test',
  files('data_parallel_test.cpp', 'loops_test.cpp', 'optimizer_state_test.cpp', 'torch_buffers_test.cpp'),
  cpp_args: '-DFIXTURES="@0@"'.format(meson.current_source_dir() / 'fixtures'),
  dependencies: [job_test, libtorch],
  kwargs: test_program,
)
foreach placement : ['pair', 'two hosts']
  test(
    'LibTorch, ' + placement,
    tutti_program,
    args: ['run', placements[placement], torch_test, '--test-suite-exclude=replaced'],
    suite: 'libtorch',
    timeout: 180,
  )
endforeach
test(
  'LibTorch, a rank replaced',
  tutti_program,
  args: ['run', placements['pair'], '--min-ranks', '1', '--respawn', '1', torch_test, '--test-suite=replaced'],
  suite: 'libtorch',
  timeout: 180,
)

if get_option('examples')
  test(
    'convnet',
    find_program('sh'),
    args: [
      '-c',
      'output=$("$0" run -n 2 "$1") && echo "$output" | awk \'{ print; last = $NF } END { exit !(last >= 0.89) }\'',
      tutti_program,
      torch_example,
    ],
    suite: 'libtorch',
    timeout: 300,
  )
endif
