bench_library = static_library(
  'bench',
  files('check_data.cpp', 'collectives.cpp', 'report.cpp', 'sweep.cpp'),
  dependencies: [base, libtutti],
  kwargs: internal,
)
bench = declare_dependency(link_with: bench_library, dependencies: [base, libtutti])
