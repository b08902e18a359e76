boost = dependency('boost', version: '>=1.81', include_type: 'system')
json = dependency('nlohmann_json', include_type: 'system')

bootstrap_library = static_library(
  'bootstrap',
  files(
    'codec.cpp',
    'connection.cpp',
    'environment.cpp',
    'socket.cpp',
  ),
  dependencies: [base, boost, json],
  kwargs: internal,
)
bootstrap = declare_dependency(link_with: bootstrap_library, dependencies: base)

subdir('launcher')
