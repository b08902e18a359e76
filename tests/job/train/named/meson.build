named_test = executable(
  'named_test',
  files('errors_test.cpp', 'matching_test.cpp', 'promise_test.cpp', 'waiting_test.cpp'),
  dependencies: job_test,
  kwargs: test_program,
)

foreach topic, chosen : {
  'promise': ['alone'],
  'matching': ['alone', 'pair', 'five', 'uneven hosts'],
  'errors': ['pair', 'five'],
  'waiting': ['pair', 'uneven hosts'],
}
  foreach placement : chosen
    test(
      'named @0@, @1@'.format(topic, placement),
      tutti_program,
      args: ['run', placements[placement], named_test, '--source-file=*/@0@_test.cpp'.format(topic)],
      suite: 'train',
      timeout: 180,
    )
  endforeach
endforeach
