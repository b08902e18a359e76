joining_rank = executable('rank', 'rank.cpp', dependencies: test_rank, kwargs: test_program)

foreach script : ['by_hand', 'hosts', 'launchers', 'limits', 'networks', 'secrets', 'traffic']
  test(
    script.replace('_', ' '),
    find_program(script + '.sh'),
    args: [joining_rank, tutti_program],
    env: {'HAS_PMIX': pmix.found().to_string()},
    protocol: 'tap',
    suite: script in ['hosts', 'launchers', 'limits', 'networks'] ? ['joining', 'long'] : 'joining',
    timeout: 300,
  )
endforeach

wiretap = executable('wiretap', 'wiretap.cpp', dependencies: base, kwargs: test_program)
test(
  'encryption',
  find_program('encryption.sh'),
  args: [joining_rank, tutti_program],
  env: {'WIRETAP': wiretap.full_path()},
  depends: wiretap,
  protocol: 'tap',
  suite: 'joining',
  timeout: 300,
)

test(
  'from code',
  find_program('from_code.sh'),
  args: [
    executable('from_code', 'from_code.cpp', include_directories: '../..', dependencies: test_rank, kwargs: test_program),
    tutti_program,
  ],
  protocol: 'tap',
  suite: 'joining',
  timeout: 300,
)
