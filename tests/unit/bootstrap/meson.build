bootstrap_tests = executable(
  'bootstrap_tests',
  files(
    'admission_test.cpp',
    'root_cause_test.cpp',
    'cache_probe_test.cpp',
    'cipher_test.cpp',
    'codec_test.cpp',
    'environment_test.cpp',
    'inquiry_test.cpp',
    'membership_test.cpp',
    'mismatch_test.cpp',
    'placement_test.cpp',
    'server_test.cpp',
    'startup_test.cpp',
    'tuning_test.cpp',
  ),
  cpp_args: '-DFIXTURES="@0@"'.format(meson.current_source_dir() / 'fixtures'),
  dependencies: [boost, joining, unit_test],
  kwargs: test_program,
)
test('bootstrap', bootstrap_tests, suite: 'bootstrap')
