joining_rank = executable('rank', 'rank.cpp', dependencies: test_rank, kwargs: test_program)

foreach script : ['by_hand', 'launchers', 'limits', 'networks', 'secrets', 'traffic']
  test(
    script.replace('_', ' '),
    find_program(script + '.sh'),
    args: [joining_rank, tutti_program],
    env: {'HAS_PMIX': pmix.found().to_string()},
    protocol: 'tap',
    suite: script in ['launchers', 'limits', 'networks'] ? ['joining', 'long'] : 'joining',
    timeout: 300,
  )
endforeach
