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
      'engine/shared_steps.cpp',
      'engine/step_transfer.cpp',
      'kernels/combiner.cpp',
      'operations/adasum.cpp',
      'operations/arithmetic.cpp',
      'operations/checks.cpp',
      'operations/exchange.cpp',
      'operations/group_checks.cpp',
      'operations/grouped.cpp',
      'operations/parts.cpp',
      'operations/prepare.cpp',
      'operations/quantized.cpp',
      'operations/ragged.cpp',
      'operations/rooted_ragged.cpp',
      'operations/signature.cpp',
      'operations/value_reduction.cpp',
    ),
    dependencies: [base, kernels, algorithms, messaging, trace],
    kwargs: hot,
  ),
  dependencies: [base, kernels, algorithms, messaging, trace],
)
