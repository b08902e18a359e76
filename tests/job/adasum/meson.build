adasum_test = executable('adasum_test', 'adasum_test.cpp', dependencies: job_test, kwargs: test_program)

foreach placement, launch : placements + {'three': ['-n', '3'], 'four': ['-n', '4'], 'seven': ['-n', '7']}
  test('adasum, ' + placement, tutti_program, args: ['run', launch, adasum_test], suite: 'adasum', timeout: 180)
endforeach
