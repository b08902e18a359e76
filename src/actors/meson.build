libuv = dependency('libuv', version: '>=1.44', include_type: 'system')

actors_dependencies = [base, bootstrap, collectives, shm_transport, ucx_transport, libuv]
actors = declare_dependency(
  link_with: static_library(
    'actors',
    files(
      'arguments.cpp',
      'card.cpp',
      'completion.cpp',
      'join.cpp',
      'loop.cpp',
      'operation.cpp',
      'process.cpp',
      'progress.cpp',
      'service.cpp',
      'set_actor.cpp',
      'signature.cpp',
    ),
    dependencies: actors_dependencies,
    kwargs: internal,
  ),
  dependencies: actors_dependencies,
)
