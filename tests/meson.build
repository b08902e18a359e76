doctest = dependency('doctest', include_type: 'system')

# Test programs are built by `meson test` alone, and lightly optimised: the code under test is in the libraries.
test_program = {'build_by_default': false, 'override_options': ['optimization=0']}

# For tests that run in one process.
unit_test = declare_dependency(
  link_with: static_library('unit_main', 'support/unit_main.cpp', dependencies: doctest, kwargs: test_program),
  include_directories: '.',
  dependencies: doctest,
)

# For tests that run on every rank, under `tutti run`.
job_test = declare_dependency(
  link_with: static_library('job_main', 'support/job_main.cpp', dependencies: doctest, kwargs: test_program),
  include_directories: '.',
  dependencies: [doctest, libtutti],
)

# The launcher's arguments for each way to place ranks.
placements = {
  'alone': ['-n', '1'],
  'pair': ['-n', '2'],
  'five': ['-n', '5'],
  'two hosts': ['-n', '2', '--virtual-hosts', '1,1'],
  'uneven hosts': ['-n', '4', '--virtual-hosts', '3,1'],
  # Ranks 0, 3 and 6 share a host, as do 1 and 4, and 2 and 5.
  'dealt hosts': [
    ['-n', '7', '--virtual-hosts', '3,2,2'],
    ['sh', '-c', 'TUTTI_VIRTUAL_HOST=$((TUTTI_RANK % 3)) TUTTI_LANES=3 TUTTI_INTERFACE=lo,lo exec "$0" "$@"'],
  ],
}

# The suite `slow` needs much memory, and runs only with `--suite slow`.
add_test_setup('usual', exclude_suites: 'slow', is_default: true)

subdir('kernels')
subdir('schedules')
subdir('transport')
subdir('bootstrap')
subdir('launcher')
subdir('joining')
subdir('runtime')
subdir('faults')
subdir('adasum')
subdir('properties')
subdir('sets')
if has_cuda
  subdir('gpu')
endif
subdir('train')
subdir('install')
if get_option('examples')
  subdir('examples')
endif
