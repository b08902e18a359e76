subdir('kernels')
subdir('algorithms')

collectives = declare_dependency(
  link_with: static_library(
    'collectives',
    files('exchange.cpp', 'executor.cpp', 'segment_run.cpp'),
    dependencies: [base, kernels, algorithms],
    kwargs: internal,
  ),
  dependencies: [base, kernels, algorithms],
)
