trainer_test = executable(
  'trainer_test',
  files('classifier_test.cpp', 'gradients_test.cpp', 'local_sgd_test.cpp', 'misuse_test.cpp', 'resume_test.cpp'),
  dependencies: job_test,
  kwargs: test_program,
)

foreach placement, launch : {
  'alone': placements['alone'],
  'pair': placements['pair'],
  'three': ['-n', '3'],
  'uneven hosts': placements['uneven hosts'],
  'five on three hosts': ['-n', '5', '--virtual-hosts', '2,1,2'],
}
  test('trainer, ' + placement, tutti_program, args: ['run', launch, trainer_test], suite: 'train', timeout: 180)
endforeach

if has_cuda
  test(
    'trainer on the device',
    tutti_program,
    args: [
      ['run', '-n', '4', '--virtual-hosts', '2,2'],
      executable(
        'trainer_device_test',
        'device_test.cpp',
        dependencies: [job_test, gpu_double_control, cuda_runtime],
        kwargs: test_program,
      ),
    ],
    depends: gpu_double,
    env: {'LD_LIBRARY_PATH': gpu_double_folder},
    suite: ['gpu', 'train'],
    timeout: 180,
  )
endif
