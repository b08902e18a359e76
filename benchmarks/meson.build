# Built on request: `meson compile -C build benchmarks`.
alias_target(
  'benchmarks',
  tutti_program,
  executable('footprint', 'footprint.cpp', dependencies: libtutti, build_by_default: false),
  executable('recovery', 'recovery.cpp', dependencies: libtutti, build_by_default: false),
  executable('endurance', 'endurance.cpp', dependencies: libtutti, build_by_default: false),
  executable('overheads', 'overheads.cpp', dependencies: libtutti, build_by_default: false),
  executable('buckets', 'buckets.cpp', dependencies: libtutti, build_by_default: false),
  executable('million_classes', 'million_classes.cpp', dependencies: libtutti, build_by_default: false),
  executable('replay', 'replay.cpp', dependencies: libtutti, build_by_default: false),
  executable('delay_line', 'delay_line.cpp', dependencies: base, build_by_default: false),
  executable(
    'simulation',
    files('cluster_model.cpp', 'simulation.cpp'),
    dependencies: collectives,
    link_args: hot_link_arguments,
    build_by_default: false,
  ),
)

open_mpi = dependency('ompi-c', required: false, include_type: 'system')
if open_mpi.found()
  executable('buckets_mpi', 'buckets_mpi.cpp', dependencies: open_mpi, build_by_default: false)
  executable('replay_mpi', 'replay_mpi.cpp', dependencies: open_mpi, build_by_default: false)
endif

subdir('comparison')

if has_cuda and get_option('tests')
  executable(
    'gpu_on_double',
    'gpu_on_double.cpp',
    dependencies: [libtutti, gpu_double_control, cuda_runtime],
    build_by_default: false,
  )
endif
