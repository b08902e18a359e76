test(
  'fibers',
  executable(
    'fibers_test',
    files('../../../src/actors/runtime/fiber.cpp', 'fibers_test.cpp'),
    dependencies: [unit_test, base],
    kwargs: test_program,
  ),
  suite: 'actors',
)
test(
  'schedules of ticks and coroutines',
  executable(
    'ticks_test',
    files('resume_queue_test.cpp', 'tick_schedule_test.cpp'),
    dependencies: [unit_test, base],
    kwargs: test_program,
  ),
  suite: 'actors',
)
test(
  'final records',
  executable('final_records_test', 'final_records_test.cpp', dependencies: [control, unit_test], kwargs: test_program),
  suite: 'actors',
)
