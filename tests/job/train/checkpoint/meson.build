checkpoint_test = executable(
  'checkpoint_test',
  files(
    'bad_calls_test.cpp',
    'bad_files_test.cpp',
    'format_test.cpp',
    'links_test.cpp',
    'replacing_test.cpp',
    'round_trip_test.cpp',
  ),
  cpp_args: '-DFIXTURES="@0@"'.format(meson.current_source_dir() / 'fixtures'),
  dependencies: [job_test, sodium],
  kwargs: test_program,
)
test(
  'checkpoints',
  tutti_program,
  args: ['run', placements['uneven hosts'], checkpoint_test],
  suite: 'train',
  timeout: 180,
)

test(
  'checkpoints, killed',
  find_program('killed'),
  args: [tutti_program, executable('checkpoint_saver', 'saver.cpp', dependencies: test_rank, kwargs: test_program)],
  suite: 'train',
  timeout: 180,
)
