bootstrap_tests = executable(
  'bootstrap_tests',
  files(
    'codec_test.cpp',
    'environment_test.cpp',
    'inquiry_test.cpp',
    'membership_test.cpp',
    'mismatch_test.cpp',
    'server_test.cpp',
  ),
  dependencies: [bootstrap, boost, unit_test],
  kwargs: test_program,
)
foreach part : ['codec', 'environment', 'inquiry', 'membership', 'mismatch', 'server']
  test(part, bootstrap_tests, args: '--source-file=*/' + part + '_test.cpp', suite: 'bootstrap')
endforeach
