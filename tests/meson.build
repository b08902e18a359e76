doctest = dependency('doctest', include_type: 'system')

# Test programs are built by `meson test` alone, and lightly optimised: the code under test is in the libraries.
test_program = {'build_by_default': false, 'override_options': ['optimization=0']}

# Half of a test program's compile time goes to the standard headers, so GCC reads them once. It falls back on their text
# for a target with other flags. ccache saves more, and would not keep what is built from a precompiled header.
standard_headers = declare_dependency()
if cpp.get_id() == 'gcc' and not cpp.cmd_array()[0].endswith('ccache')
  standard_headers = declare_dependency(
    sources: custom_target(
      input: import('fs').copyfile('support/standard.hpp', 'standard.hpp'),
      output: 'standard.hpp.gch',
      command: [
        [cpp.cmd_array(), get_option('cpp_args'), '-O0', '-std=c++20', '-pthread', '-D_FILE_OFFSET_BITS=64'],
        [get_option('debug') ? '-g' : [], get_option('buildtype') == 'release' ? '-DNDEBUG' : []],
        ['-MD', '-MF', '@DEPFILE@', '@INPUT@', '-o', '@OUTPUT@'],
      ],
      depfile: 'standard.d',
    ),
    compile_args: ['-include', meson.current_build_dir() / 'standard.hpp', '-Wno-invalid-pch'],
    dependencies: threads,
  )
endif

# For a program that a test starts as a rank.
test_rank = declare_dependency(dependencies: [libtutti, standard_headers])

# For tests that run in one process.
unit_test = declare_dependency(
  link_with: static_library('unit_main', 'support/unit_main.cpp', dependencies: doctest, kwargs: test_program),
  include_directories: '.',
  dependencies: [doctest, standard_headers],
)

# For tests that run on every rank, under `tutti run`.
job_test = declare_dependency(
  link_with: static_library('job_main', 'support/job_main.cpp', dependencies: doctest, kwargs: test_program),
  include_directories: '.',
  dependencies: [doctest, test_rank],
)

# Declared for the linter: scripts/common.sh compiles it, for every program of a build with sanitizers.
static_library('options', 'support/sanitizer_options.cpp', cpp_args: ['-DREPORTS=""', '-DSUPPORT=""'], kwargs: test_program)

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

# A test runs on the double of CUDA and NCCL with `depends: gpu_double, env: {'LD_LIBRARY_PATH': gpu_double_folder}`.
if has_cuda
  subdir('support/gpu_double')
  gpu_double_control = declare_dependency(include_directories: '.', dependencies: dependency('dl'))
endif

subdir('unit')
subdir('job')
subdir('system')
subdir('simulation')
subdir('fuzz')
