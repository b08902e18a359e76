bootstrap_tests = executable(
  'bootstrap_tests',
  files(
    'cache_probe_test.cpp',
    'core_share_test.cpp',
    'encryption_test.cpp',
    'environment_test.cpp',
    'host_probe_test.cpp',
    'placement_test.cpp',
    'startup_test.cpp',
    'tuning_test.cpp',
  ),
  cpp_args: '-DFIXTURES="@0@"'.format(meson.current_source_dir() / 'fixtures'),
  dependencies: [boost, joining, unit_test],
  kwargs: test_program,
)
test('bootstrap', bootstrap_tests, suite: 'bootstrap')
