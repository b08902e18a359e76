control_tests = executable(
  'control_tests',
  files(
    'admission_test.cpp',
    'cipher_test.cpp',
    'codec_test.cpp',
    'inquiry_test.cpp',
    'membership_test.cpp',
    'mismatch_test.cpp',
    'root_cause_test.cpp',
    'server_test.cpp',
    'succession_test.cpp',
  ),
  dependencies: [boost, control, unit_test],
  kwargs: test_program,
)
test('control', control_tests, suite: 'bootstrap')
