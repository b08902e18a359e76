# A check compiles to one call, with no `try` around it, so an exception in a check ends its case.
doctest = declare_dependency(
  compile_args: '-DDOCTEST_CONFIG_SUPER_FAST_ASSERTS',
  dependencies: dependency('doctest', include_type: 'system'),
)

# Test programs are built by `meson test` alone, and lightly optimised: the code under test is in the libraries.
test_program = {'build_by_default': false, 'override_options': ['optimization=0']}
test_library = test_program + {'pic': false}  # as the precompiled header is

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
  link_with: static_library('unit_main', 'support/unit_main.cpp', dependencies: [doctest, standard_headers], kwargs: test_library),
  include_directories: '.',
  dependencies: [doctest, standard_headers],
)

# For tests that run on every rank, under `tutti run`.
job_test = declare_dependency(
  link_with: static_library('job_main', 'support/job_main.cpp', dependencies: [doctest, standard_headers], kwargs: test_library),
  include_directories: '.',
  dependencies: [doctest, test_rank],
)

# Declared for the linter: scripts/common.sh compiles it, for every program of a build with sanitizers.
static_library('options', 'support/sanitizer_options.cpp', cpp_args: ['-DREPORTS=""', '-DSUPPORT=""'], kwargs: test_program)

# For tests that start the `tutti` program and watch it, through support/process.hpp.
process_paths = [
  '-DPRETEND_SSH="@0@"'.format(meson.current_source_dir() / 'support/pretend-ssh'),
  '-DTUTTI_PROGRAM="@0@"'.format(tutti_program.full_path()),
]
process_test = declare_dependency(sources: 'support/process.cpp', compile_args: process_paths, dependencies: [base, unit_test])

# The launcher's arguments for each way to place ranks.
placements = {
  'alone': ['-n', '1'],
  'pair': ['-n', '2'],
  'pair with a replacement': ['-n', '2', '--min-ranks', '1', '--respawn', '1'],
  'three': ['-n', '3'],
  'five': ['-n', '5'],
  'five in groups': ['-n', '5', 'env', 'TUTTI_GROUP_SIZE=2', 'TUTTI_LANES=2'],
  'five, reproducible': ['-n', '5', 'env', 'TUTTI_REPRODUCIBLE=1', 'TUTTI_LANES=2'],
  'six': ['-n', '6'],
  'seven': ['-n', '7'],
  'two hosts': ['-n', '2', '--virtual-hosts', '1,1'],
  'three on two hosts': ['-n', '3', '--virtual-hosts', '2,1'],
  'even hosts': ['-n', '4', '--virtual-hosts', '2,2'],
  'uneven hosts': ['-n', '4', '--virtual-hosts', '3,1'],
  'three interfaces': ['-n', '4', '--virtual-hosts', '2,2', 'env', 'TUTTI_INTERFACE=lo,lo,lo'],
  'five on two hosts': ['-n', '5', '--virtual-hosts', '3,2'],
  'five on three hosts': ['-n', '5', '--virtual-hosts', '2,1,2'],
  # Ranks 0, 3 and 6 share a host, as do 1 and 4, and 2 and 5.
  'dealt hosts': [
    ['-n', '7', '--virtual-hosts', '3,2,2'],
    ['sh', '-c', 'TUTTI_VIRTUAL_HOST=$((TUTTI_RANK % 3)) TUTTI_LANES=3 TUTTI_INTERFACE=lo,lo exec "$0" "$@"'],
  ],
}

# These suites run only with `--suite NAME`. CONTRIBUTING.md explains them, and `long`, `repeat` and `threads`.
add_test_setup('usual', exclude_suites: ['slow', 'thorough'], is_default: true)

# The suites that this machine lacks something for, each with the reason.
not_built = {}

# A test runs on the double of CUDA and NCCL with `kwargs: on_the_double`.
if has_cuda
  subdir('support/gpu_double')
  on_the_double = {'depends': gpu_double, 'env': {'LD_LIBRARY_PATH': gpu_double_folder}}
  gpu_double_control = declare_dependency(include_directories: '.', dependencies: dependency('dl'))
  gpu_job_test = [job_test, gpu_double_control, cuda_runtime]
endif

# A test of device buffers runs on OpenCL with `opencl_job_test` and `kwargs: on_opencl`.
if has_opencl
  opencl_job_test = declare_dependency(compile_args: '-DTEST_OPENCL', dependencies: [job_test, dependency('dl'), opencl_runtime])
  on_opencl = {'env': {'POCL_CACHE_DIR': meson.current_build_dir() / 'pocl', 'POCL_MAX_PTHREAD_COUNT': '2'}}
endif

if not cuda_runtime.found()
  not_built += {'gpu': 'the build has no CUDA runtime, or no nccl.h'}
endif
if not get_option('examples')
  not_built += {'examples': 'the option examples is off'}
endif

subdir('unit')
subdir('job')
subdir('system')
subdir('simulation')
subdir('fuzz')

foreach suite, reason : not_built
  test('not built', find_program('bash'), args: ['-c', 'source "$0" && skip "$1"', files('support/skip.sh'), reason], suite: suite)
endforeach
