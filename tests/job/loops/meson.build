loops_test = executable(
  'loops_test',
  files('asio_test.cpp', 'uv_test.cpp'),
  dependencies: [job_test, boost, libuv],
  kwargs: test_program,
)

foreach placement : ['pair', 'two hosts']
  foreach topic : ['asio', 'uv']
    test(
      '@0@, @1@'.format(topic, placement),
      tutti_program,
      args: ['run', placements[placement], loops_test, '--source-file=*/@0@_test.cpp'.format(topic)],
      suite: 'loops',
      timeout: 180,
    )
  endforeach
endforeach
