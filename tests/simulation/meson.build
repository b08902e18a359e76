simulation = executable(
  'simulation',
  files(
    'checker.cpp',
    'control.cpp',
    'job.cpp',
    'joining/outcomes.cpp',
    'joining/plan.cpp',
    'joining/run.cpp',
    'joining/search.cpp',
    'main.cpp',
    'network.cpp',
    'node.cpp',
    'program.cpp',
    'scenario.cpp',
    'server.cpp',
    'sockets.cpp',
    'waits.cpp',
    'work.cpp',
    '../../src/api/future.cpp',  # the actors' loop refers to it
  ),
  dependencies: actors,
  link_args: hot_link_arguments,
  kwargs: test_program + {'override_options': ['optimization=1']},
)

seeds = get_option('b_sanitize') == 'none' ? '3000' : '300'
test('simulation', simulation, args: ['run', seeds, '0'], suite: ['simulation', 'long'], timeout: 180)
test('simulated death at every step', simulation, args: ['sweep', '2', '0'], suite: ['simulation', 'long'], timeout: 180)

join_seeds = get_option('b_sanitize') == 'none' ? '2000' : '200'
test('simulated joining', simulation, args: ['join', join_seeds, '0'], suite: ['simulation', 'long'], timeout: 180)
test('joining in every order', simulation, args: ['verify-join'], suite: ['bootstrap', 'long'], timeout: 180)
