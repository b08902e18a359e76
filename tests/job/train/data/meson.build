data_test = executable(
  'data_test',
  files('metrics_test.cpp', 'sampler_test.cpp'),
  dependencies: job_test,
  kwargs: test_program,
)

foreach placement : ['alone', 'uneven hosts']
  test(
    'sampler and metrics, ' + placement,
    tutti_program,
    args: ['run', placements[placement], data_test],
    suite: 'train',
    timeout: 120,
  )
endforeach
