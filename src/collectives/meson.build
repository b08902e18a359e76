subdir('kernels')
subdir('algorithms')

collectives = declare_dependency(
  link_with: static_library(
    'collectives',
    files(
      'engine/executor.cpp',
      'engine/phase_trace.cpp',
      'engine/plan.cpp',
      'engine/planner.cpp',
      'engine/segment_run.cpp',
      'operations/adasum.cpp',
      'operations/checks.cpp',
      'operations/group_checks.cpp',
      'operations/grouped.cpp',
      'operations/prepare.cpp',
      'operations/ragged.cpp',
      'operations/signature.cpp',
    ),
    dependencies: [base, kernels, algorithms, messaging, trace],
    kwargs: hot,
  ),
  dependencies: [base, kernels, algorithms, messaging, trace],
)
