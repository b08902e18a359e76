launcher_test = executable(
  'launcher_test',
  files('output_test.cpp', 'process.cpp', 'shutdown_test.cpp', 'start_test.cpp'),
  cpp_args: [
    '-DTUTTI_PROGRAM="@0@"'.format(tutti_program.full_path()),
    '-DTUTTI_VERSION="@0@"'.format(meson.project_version()),
  ],
  dependencies: [base, unit_test],
  kwargs: test_program,
)

foreach topic : ['output', 'shutdown', 'start']
  test(
    topic,
    launcher_test,
    args: '--source-file=*/@0@_test.cpp'.format(topic),
    depends: tutti_program,
    suite: 'launcher',
    timeout: 180,
  )
endforeach
