sets_test = executable(
  'sets_test',
  files('calls_test.cpp', 'lanes_test.cpp', 'messages_test.cpp', 'reproducible_test.cpp', 'sets_test.cpp', 'values_test.cpp'),
  dependencies: job_test,
  kwargs: test_program,
)

# The tests of messages take exactly two ranks, and those of calls and sets at least four.
foreach topic, chosen : {
  'calls': ['five', 'uneven hosts'],
  'lanes': ['pair', 'uneven hosts'],
  'messages': ['pair', 'two hosts'],
  'reproducible': ['pair', 'five', 'uneven hosts', 'dealt hosts'],
  'sets': ['five', 'uneven hosts'],
  'values': ['alone', 'five', 'uneven hosts'],
}
  foreach placement : chosen
    test(
      '@0@, @1@'.format(topic, placement),
      tutti_program,
      args: ['run', placements[placement], sets_test, '--source-file=*/@0@_test.cpp'.format(topic)],
      suite: 'sets',
      timeout: 180,
    )
  endforeach
endforeach
