boost = dependency('boost', version: '>=1.81', include_type: 'system')
sodium = dependency('libsodium', include_type: 'system')
json = dependency('nlohmann_json', include_type: 'system')

bootstrap_library = static_library(
  'bootstrap',
  files(
    'address.cpp',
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
    'key.cpp',
    'network.cpp',
    'reception.cpp',
    'settings.cpp',
    'socket.cpp',
    'venue.cpp',
  ),
  dependencies: [base, algorithms, boost, json, sodium],
  kwargs: cold,
)
bootstrap = declare_dependency(link_with: bootstrap_library, dependencies: base)

subdir('launcher')
