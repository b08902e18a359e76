# Optimised, so that a rank spends its time in operations and not in checking them.
fault_rank = executable(
  'fault_rank',
  files('buffers.cpp', 'committer.cpp', 'endings.cpp', 'exercise.cpp', 'forks.cpp', 'rank.cpp'),
  files('helpers.cpp', 'holdups.cpp', 'surroundings.cpp', 'survivor.cpp'),
  include_directories: '../..',
  dependencies: [base, libtutti],
  build_by_default: false,
  override_options: ['optimization=1'],
)

foreach script : ['buffers', 'endings', 'forks', 'helpers', 'holdups', 'losses', 'succession', 'surroundings']
  test(
    script,
    find_program(script + '.sh'),
    args: [fault_rank, tutti_program],
    protocol: 'tap',
    suite: script in ['endings', 'forks', 'holdups', 'succession', 'surroundings'] ? ['faults', 'long'] : 'faults',
    timeout: 600,
  )
endforeach

victim = executable('victim', 'victim.cpp', dependencies: test_rank, kwargs: test_program)
test(
  'loss',
  executable(
    'loss_test',
    'loss_test.cpp',
    cpp_args: '-DVICTIM_PROGRAM="@0@"'.format(victim.full_path()),
    dependencies: process_test,
    kwargs: test_program,
  ),
  depends: [tutti_program, victim],
  suite: 'faults',
  timeout: 180,
)
