test(
  'log queue',
  executable('log_queue_test', 'log_queue_test.cpp', dependencies: [unit_test, base], kwargs: test_program),
  suite: 'base',
)
test(
  'helpers',
  executable('helpers_test', 'helpers_test.cpp', dependencies: [unit_test, base], kwargs: test_program),
  suite: ['base', 'threads'],
)
