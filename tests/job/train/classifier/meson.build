classifier_test = executable(
  'classifier_test',
  files('bad_input_test.cpp', 'gather_test.cpp', 'layer_test.cpp'),
  dependencies: job_test,
  kwargs: test_program,
)

foreach placement, arguments : {
  'alone': placements['alone'],
  'pair': placements['pair'],
  'three': ['-n', '3'],
  'uneven hosts': placements['uneven hosts'],
  'five': placements['five'],
}
  test('classifier, ' + placement, tutti_program, args: ['run', arguments, classifier_test], suite: 'train', timeout: 180)
endforeach
