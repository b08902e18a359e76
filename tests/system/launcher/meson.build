troubled_rank = executable('troubled_rank', 'troubled_rank.cpp', dependencies: test_rank, kwargs: test_program)

launcher_test = executable(
  'launcher_test',
  files(
    'restarts_test.cpp',
    'bench_test.cpp',
    'binding_test.cpp',
    'disturbance_test.cpp',
    'hostfile_test.cpp',
    'job_test.cpp',
    'output_test.cpp',
    '../../support/process.cpp',
    'remote_test.cpp',
    'shutdown_test.cpp',
    'signal_test.cpp',
    'start_test.cpp',
    'tuning_test.cpp',
  ),
  cpp_args: [
    '-DPRETEND_SSH="@0@"'.format(meson.current_source_dir() / '../../support/pretend-ssh'),
    '-DTROUBLED_RANK="@0@"'.format(troubled_rank.full_path()),
    '-DTUTTI_PROGRAM="@0@"'.format(tutti_program.full_path()),
  ],
  dependencies: [bench, launcher, unit_test],
  kwargs: test_program,
)

foreach topic : [
  'restarts',
  'bench',
  'binding',
  'disturbance',
  'hostfile',
  'job',
  'output',
  'remote',
  'shutdown',
  'signal',
  'start',
  'tuning',
]
  test(
    topic,
    launcher_test,
    args: '--source-file=*/@0@_test.cpp'.format(topic),
    depends: [troubled_rank, tutti_program],
    suite: 'launcher',
    timeout: 180,
  )
endforeach

foreach script : ['over-sshd', 'rendezvous']
  test(script, find_program(script), args: [tutti_program, troubled_rank], suite: 'launcher', timeout: 180)
endforeach

test('help', find_program('help'), args: [tutti_program, meson.project_version()], suite: 'launcher')
