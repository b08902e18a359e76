hwloc = dependency('hwloc', version: '>=2.5', include_type: 'system')

launcher_library = static_library(
  'launcher',
  files(
    'agent.cpp',
    'attrition.cpp',
    'binding.cpp',
    'crew.cpp',
    'descendants.cpp',
    'front.cpp',
    'hostfile.cpp',
    'launch.cpp',
    'leader.cpp',
    'link.cpp',
    'machine.cpp',
    'notes.cpp',
    'output.cpp',
    'placement.cpp',
    'shutdown.cpp',
    'spawn.cpp',
    'ssh.cpp',
    'supervisor.cpp',
    'verdict.cpp',
  ),
  dependencies: [bootstrap, boost, fuzzed, hwloc, json],
  kwargs: cold,
)
launcher = declare_dependency(link_with: launcher_library, dependencies: bootstrap)
