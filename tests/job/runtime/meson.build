runtime_test = executable(
  'runtime_test',
  files(
    'arguments_test.cpp',
    'callers_test.cpp',
    'conditions_test.cpp',
    'coroutine_test.cpp',
    'diagnosis_test.cpp',
    'loans_test.cpp',
    'log_test.cpp',
    'mapped_fork_test.cpp',
    'mapped_test.cpp',
    'mismatch_test.cpp',
    'promises_test.cpp',
    'recovery_test.cpp',
    'results_test.cpp',
    'unreceived_test.cpp',
  ),
  dependencies: job_test,
  kwargs: test_program,
)

foreach placement, launch : placements
  foreach topic : ['arguments', 'coroutine', 'loans', 'mismatch', 'promises', 'recovery', 'results']
    if topic != 'mismatch' or placement != 'alone'
      test(
        '@0@, @1@'.format(topic, placement),
        tutti_program,
        args: ['run', launch, runtime_test, '--source-file=*/@0@_test.cpp'.format(topic)],
        suite: 'runtime',
        timeout: 180,
      )
    endif
  endforeach
endforeach

foreach topic, chosen : {'callers': ['pair', 'five', 'uneven hosts'], 'conditions': ['alone', 'pair']}
  foreach placement : chosen
    test(
      '@0@, @1@'.format(topic, placement),
      tutti_program,
      args: ['run', placements[placement], runtime_test, '--source-file=*/@0@_test.cpp'.format(topic)],
      suite: 'runtime',
      timeout: 180,
    )
  endforeach
endforeach

foreach placement : ['pair', 'five', 'uneven hosts']
  test(
    'mapped, ' + placement,
    tutti_program,
    args: ['run', placements[placement], runtime_test, '--source-file=*/mapped_test.cpp'],
    suite: 'runtime',
    timeout: 180,
  )
endforeach

foreach topic, chosen : {'mapped_fork': ['pair'], 'unreceived': ['pair', 'two hosts']}
  foreach placement : chosen
    test(
      '@0@, @1@'.format(topic.replace('_', ' '), placement),
      tutti_program,
      args: ['run', placements[placement], runtime_test, '--source-file=*/@0@_test.cpp'.format(topic)],
      suite: 'runtime',
      timeout: 180,
    )
  endforeach
endforeach

test(
  'log, pair',
  tutti_program,
  args: ['run', placements['pair'], runtime_test, '--source-file=*/log_test.cpp'],
  suite: 'runtime',
)

test(
  'diagnosis, uneven hosts',
  tutti_program,
  args: ['run', placements['uneven hosts'], runtime_test, '--source-file=*/diagnosis_test.cpp'],
  suite: 'runtime',
  timeout: 180,
)

test(
  'mismatch, three interfaces',
  tutti_program,
  args: ['run', '-n', '4', '--virtual-hosts', '2,2', runtime_test, '--source-file=*/mismatch_test.cpp'],
  env: {'TUTTI_INTERFACE': 'lo,lo,lo'},
  suite: 'runtime',
  timeout: 180,
)

allocation_test = executable('allocation_test', 'allocation_test.cpp', dependencies: job_test, kwargs: test_program)
foreach placement : ['pair', 'five', 'two hosts']
  test('allocation, ' + placement, tutti_program, args: ['run', placements[placement], allocation_test], suite: 'runtime')
endforeach
