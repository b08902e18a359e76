trainer_test = executable(
  'trainer_test',
  files('classifier_test.cpp', 'gradients_test.cpp', 'local_sgd_test.cpp', 'misuse_test.cpp', 'resume_test.cpp', 'safeguards_test.cpp'),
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
