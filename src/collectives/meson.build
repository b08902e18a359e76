subdir('kernels')
subdir('algorithms')

collectives = declare_dependency(
  link_with: static_library(
    'collectives',
    files(
      'calls/adasum.cpp',
      'calls/checks.cpp',
      'calls/group_checks.cpp',
      'calls/grouped.cpp',
      'calls/prepare.cpp',
      'calls/ragged.cpp',
      'exchange.cpp',
      'executor.cpp',
      'itinerary.cpp',
      'message_log.cpp',
      'phase_trace.cpp',
      'planner.cpp',
      'requests.cpp',
      'segment_run.cpp',
    ),
    dependencies: [base, kernels, algorithms, shm_transport, trace],
    kwargs: hot,
  ),
  dependencies: [base, kernels, algorithms, shm_transport, trace],
)
