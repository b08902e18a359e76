test(
  'model',
  executable('model_test', 'model_test.cpp', dependencies: [unit_test, trainer], kwargs: test_program),
  suite: ['examples', 'long'],
  timeout: 120,
)

programs_test = executable(
  'programs_test',
  files(
    'bad_input_test.cpp',
    'devices_test.cpp',
    'elastic_test.cpp',
    'fixtures.cpp',
    'strategies_test.cpp',
    'trained.cpp',
    'training_test.cpp',
  ),
  dependencies: [unit_test, public_headers, zlib],
  include_directories: '../../../examples',
  kwargs: test_program,
)
example_programs = [tutti_program, hello_example, train_example, two_heads_example]
example_paths = {
  'LAUNCHER_PROGRAM': tutti_program.full_path(),
  'HELLO_PROGRAM': hello_example.full_path(),
  'TRAIN_PROGRAM': train_example.full_path(),
  'TWO_HEADS_PROGRAM': two_heads_example.full_path(),
}

test(
  'programs',
  programs_test,
  args: '--test-suite-exclude=gpu,opencl,three kinds',
  env: example_paths,
  depends: example_programs,
  suite: ['examples', 'long'],
  timeout: 300,
)

if has_cuda
  test(
    'train example',
    programs_test,
    args: '--test-suite=gpu',
    env: example_paths + {'LD_LIBRARY_PATH': gpu_double_folder, 'CUDA_VISIBLE_DEVICES': '0,1,2,3'},
    depends: [example_programs, gpu_double],
    suite: ['gpu', 'long'],
    timeout: 300,
  )
endif

if opencl_runtime.found()
  test(
    'train example, OpenCL',
    programs_test,
    args: '--test-suite=opencl',
    env: example_paths + on_opencl['env'],
    depends: example_programs,
    suite: ['opencl', 'long'],
    timeout: 300,
  )
endif
if has_cuda and opencl_runtime.found()
  test(
    'train example, three kinds of host',
    programs_test,
    args: '--test-suite=three kinds',
    env: example_paths + on_opencl['env'] + {'LD_LIBRARY_PATH': gpu_double_folder, 'CUDA_VISIBLE_DEVICES': '0,1,2,3'},
    depends: [example_programs, gpu_double],
    suite: ['gpu', 'opencl', 'long'],
    timeout: 300,
  )
endif

# The program compares its result with the exact one.
foreach placement : ['alone', 'five', 'six', 'uneven hosts']
  test('grid, ' + placement, tutti_program, args: ['run', placements[placement], grid_example], suite: ['examples', 'long'], timeout: 120)
endforeach

test(
  'asio server',
  find_program('sh'),
  args: [
    '-c',
    'output=$("$0" run -n 2 "$1") && echo "$output" && [ "$(echo "$output" | grep -cE "answered [1-9]|has the sum 2$")" = 4 ]',
    tutti_program,
    asio_example,
  ],
  suite: ['examples', 'long'],
  timeout: 120,
)

example_test = {'protocol': 'tap', 'suite': 'examples', 'timeout': 120}
test('farm', find_program('farm.sh'), args: [farm_example, tutti_program], kwargs: example_test)
test('heat', find_program('heat.sh'), args: [heat_example, tutti_program], kwargs: example_test)
test(
  'without launcher',
  find_program('without_launcher.sh'),
  args: [train_example, tutti_program],
  kwargs: example_test + {'suite': ['examples', 'long'], 'timeout': 300},
)
if libtorch.found()
  test('gpt', find_program('gpt.sh'), args: [gpt_example, tutti_program], kwargs: example_test + {'suite': ['libtorch', 'long']})
endif
if lightgbm.found()
  test('lightgbm', find_program('lightgbm.sh'), args: [lightgbm_example, tutti_program], kwargs: example_test)
else
  not_built += {'lightgbm': 'the option lightgbm is not set'}
endif
