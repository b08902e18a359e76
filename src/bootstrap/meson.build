boost = dependency('boost', version: '>=1.81', include_type: 'system')
json = dependency('nlohmann_json', include_type: 'system')

bootstrap_library = static_library(
  'bootstrap',
  files(
    'codec.cpp',
    'connection.cpp',
    'coordinator/coordinator.cpp',
    'coordinator/departures.cpp',
    'coordinator/failures.cpp',
    'coordinator/generation.cpp',
    'coordinator/inquiries.cpp',
    'coordinator/mismatch.cpp',
    'coordinator/roster.cpp',
    'coordinator_server.cpp',
    'environment.cpp',
    'settings.cpp',
    'socket.cpp',
  ),
  dependencies: [base, algorithms, boost, json],
  kwargs: cold,
)
bootstrap = declare_dependency(link_with: bootstrap_library, dependencies: base)

subdir('launcher')
