# The verifier runs some millions of steps, which is slow without optimisation.
test(
  'schedules',
  executable(
    'schedules_test',
    files(
      'algorithms_test.cpp',
      'buffers.cpp',
      'builder_test.cpp',
      'hierarchy_test.cpp',
      'messages_test.cpp',
      'structure.cpp',
      'verifier.cpp',
      'verifier_test.cpp',
    ),
    dependencies: [unit_test, algorithms, base],
    kwargs: test_program + {'override_options': ['optimization=1']},
  ),
  suite: ['schedules', 'long'],
  timeout: 120,
)

test(
  'plans',
  executable('plan_test', 'plan_test.cpp', dependencies: [unit_test, collectives], kwargs: test_program),
  suite: 'schedules',
)
