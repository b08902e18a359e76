# The tests compare some hundred million values, which is slow without optimisation.
test(
  'kernels',
  executable(
    'kernels_test',
    files('../../support/kernel_reference.cpp', 'arithmetic_test.cpp', 'float8_test.cpp', 'half_test.cpp', 'sweep_test.cpp'),
    cpp_args: [highway_targets, '-ffp-contract=off'],
    dependencies: [unit_test, kernels, base, highway],
    kwargs: test_program + {'override_options': ['optimization=1']},
  ),
  suite: ['kernels', 'long'],
  timeout: 120,
)
