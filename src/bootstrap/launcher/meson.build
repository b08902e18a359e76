hwloc = dependency('hwloc', version: '>=2.5', include_type: 'system')

launcher_library = static_library(
  'launcher',
  files(
    'binding.cpp',
    'descendants.cpp',
    'launch.cpp',
    'output.cpp',
    'placement.cpp',
    'shutdown.cpp',
    'spawn.cpp',
    'supervisor.cpp',
    'verdict.cpp',
  ),
  dependencies: [bootstrap, boost, hwloc],
  kwargs: cold,
)
launcher = declare_dependency(link_with: launcher_library, dependencies: bootstrap)
