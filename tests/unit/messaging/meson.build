# The verifier runs many thousands of executions, which is slow without optimisation.
test(
  'messenger',
  executable(
    'messenger_test',
    files('envelope_queue_test.cpp', 'messenger_test.cpp', 'range_index_test.cpp', 'run.cpp', 'verifier.cpp'),
    dependencies: [unit_test, messaging],
    kwargs: test_program + {'override_options': ['optimization=1']},
  ),
  suite: 'transport',
  timeout: 120,
)
