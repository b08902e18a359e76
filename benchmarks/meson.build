# Built on request: `meson compile -C build benchmarks`.
# This folder stays off the include path, where the script `compare` would hide the standard header.
on_request = {'build_by_default': false, 'implicit_include_directories': false}
alias_target(
  'benchmarks',
  tutti_program,
  executable('footprint', 'footprint.cpp', dependencies: libtutti, kwargs: on_request),
  executable('recovery', 'recovery.cpp', dependencies: libtutti, kwargs: on_request),
  executable('snapshot', 'snapshot.cpp', dependencies: libtutti, kwargs: on_request),
  executable('endurance', 'endurance.cpp', dependencies: libtutti, kwargs: on_request),
  executable('growth', files('growth.cpp', 'growth_cases.cpp'), dependencies: libtutti, kwargs: on_request),
  executable('overheads', 'overheads.cpp', dependencies: libtutti, kwargs: on_request),
  executable('waiting', 'waiting.cpp', dependencies: libtutti, kwargs: on_request),
  executable('small_calls', 'small_calls.cpp', dependencies: libtutti, kwargs: on_request),
  executable('runtimes', 'runtimes.cpp', dependencies: libtutti, kwargs: on_request),
  executable('messages', 'messages.cpp', dependencies: libtutti, kwargs: on_request),
  executable('combine', 'combine.cpp', dependencies: libtutti, kwargs: on_request),
  executable('many_cores', 'many_cores.cpp', dependencies: libtutti, kwargs: on_request),
  executable('buckets', 'buckets.cpp', dependencies: libtutti, kwargs: on_request),
  executable('quantized', 'quantized.cpp', dependencies: libtutti, kwargs: on_request),
  executable('million_classes', 'million_classes.cpp', dependencies: libtutti, kwargs: on_request),
  executable('replay', 'replay.cpp', dependencies: libtutti, kwargs: on_request),
  # With errno, Adam's square roots would not be vectorised, and the update would hide the communication.
  executable('sharding', 'sharding.cpp', dependencies: libtutti, cpp_args: '-fno-math-errno', kwargs: on_request),
  executable('delay_line', 'delay_line.cpp', dependencies: base, kwargs: on_request),
  executable(
    'simulation',
    files('cluster_model.cpp', 'simulation.cpp'),
    dependencies: collectives,
    link_args: hot_link_arguments,
    kwargs: on_request,
  ),
)

open_mpi = dependency('ompi-c', required: false, include_type: 'system')
if open_mpi.found()
  executable('buckets_mpi', 'buckets_mpi.cpp', dependencies: open_mpi, kwargs: on_request)
  executable('replay_mpi', 'replay_mpi.cpp', dependencies: open_mpi, kwargs: on_request)
endif

executable('opencl_allreduce', 'opencl_allreduce.cpp', dependencies: [libtutti, opencl_runtime], kwargs: on_request)

subdir('comparison')

if has_cuda and get_option('tests')
  executable(
    'gpu_on_double',
    'gpu_on_double.cpp',
    dependencies: [libtutti, gpu_double_control, cuda_runtime],
    kwargs: on_request,
  )
endif
