test(
  'model',
  executable('model_test', 'model_test.cpp', dependencies: [unit_test, trainer], kwargs: test_program),
  suite: 'examples',
  timeout: 120,
)

test(
  'programs',
  executable(
    'programs_test',
    files('bad_input_test.cpp', 'fixtures.cpp', 'training_test.cpp'),
    dependencies: [unit_test, zlib],
    include_directories: '../../examples',
    kwargs: test_program,
  ),
  env: {
    'LAUNCHER_PROGRAM': tutti_program.full_path(),
    'HELLO_PROGRAM': hello_example.full_path(),
    'TRAIN_PROGRAM': train_example.full_path(),
  },
  depends: [tutti_program, hello_example, train_example],
  suite: 'examples',
  timeout: 300,
)

# The program compares its result with the exact one.
foreach placement, launch : placements + {'two by three': ['-n', '6']}
  test('grid, ' + placement, tutti_program, args: ['run', launch, grid_example], suite: 'examples', timeout: 120)
endforeach
