fuzz_sources = files('checkpoints.cpp', 'control.cpp', 'fuzzer.cpp', 'target.cpp', 'texts.cpp', 'values.cpp')
fuzz_targets = static_library(
  'fuzz_targets',
  fuzz_sources,
  include_directories: '..',
  dependencies: [base, boost, fuzzed, sodium, standard_headers],
  kwargs: test_library,
)

test(
  'seeds',
  executable(
    'seeds_test',
    'seeds_test.cpp',
    link_with: fuzz_targets,
    dependencies: [launcher, libtutti, unit_test],
    kwargs: test_program,
  ),
  suite: 'fuzz',
  timeout: 120,
)

if can_fuzz
  executable(
    'fuzzer',
    link_whole: fuzz_targets,
    link_args: '-fsanitize=fuzzer',
    dependencies: [launcher, libtutti],
    kwargs: test_program,
  )
endif
