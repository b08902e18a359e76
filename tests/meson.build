doctest = dependency('doctest', include_type: 'system')

# Test programs are built by `meson test` alone, and lightly optimised: the code under test is in the libraries.
test_program = {'build_by_default': false, 'override_options': ['optimization=0']}

# For tests that run in one process.
unit_test = declare_dependency(
  link_with: static_library('unit_main', 'support/unit_main.cpp', dependencies: doctest, kwargs: test_program),
  include_directories: '.',
  dependencies: doctest,
)

subdir('kernels')
subdir('schedules')
subdir('transport')
subdir('bootstrap')
subdir('launcher')
subdir('runtime')
