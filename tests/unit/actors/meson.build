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
