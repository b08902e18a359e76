bench_library = static_library(
  'bench',
  files('bare_launches.cpp', 'check_data.cpp', 'collectives.cpp', 'gpu_rig.cpp', 'report.cpp', 'sweep.cpp'),
  dependencies: [base, cuda_backend, libtutti],
  kwargs: internal,
)
bench = declare_dependency(link_with: bench_library, dependencies: [base, cuda_backend, libtutti])
