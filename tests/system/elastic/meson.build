# The program is both the tests and the ranks of the jobs that they start.
elastic_test = executable(
  'elastic_test',
  files(
    '../../../src/train/elastic/backups.cpp',
    'backups_test.cpp',
    'errors_test.cpp',
    'jobs.cpp',
    'losses_test.cpp',
    'main.cpp',
    'state_test.cpp',
    'training_rank.cpp',
  ),
  include_directories: ['../..', '../../../src'],
  dependencies: [doctest, test_rank],
  kwargs: test_program,
)
elastic_paths = {'LAUNCHER_PROGRAM': tutti_program.full_path()}

test(
  'elastic',
  elastic_test,
  args: '--test-suite-exclude=gpu',
  env: elastic_paths,
  depends: tutti_program,
  suite: ['train', 'long'],
  timeout: 300,
)

if has_cuda
  test(
    'elastic on the device',
    elastic_test,
    args: '--test-suite=gpu',
    env: elastic_paths + {'LD_LIBRARY_PATH': gpu_double_folder, 'CUDA_VISIBLE_DEVICES': '0,1,2,3'},
    depends: [tutti_program, gpu_double],
    suite: ['train', 'gpu', 'long'],
    timeout: 300,
  )
endif
