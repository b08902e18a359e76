bench_dependencies = [algorithms, base, bootstrap, gpu, libtutti]
bench_library = static_library(
  'bench',
  files(
    'bare_launches.cpp',
    'check_data.cpp',
    'collectives.cpp',
    'comparison.cpp',
    'gpu_runner.cpp',
    'report.cpp',
    'sweep.cpp',
    'tuner.cpp',
    'tuning_run.cpp',
  ),
  dependencies: bench_dependencies,
  kwargs: internal,
)
bench = declare_dependency(link_with: bench_library, dependencies: bench_dependencies)
