libuv = dependency('libuv', version: '>=1.44', include_type: 'system')

actors_dependencies = [base, bootstrap, collectives, gpu, shm_transport, ucx_transport, libuv]
actors = declare_dependency(
  link_with: static_library(
    'actors',
    files(
      'atlas.cpp',
      'card.cpp',
      'completion.cpp',
      'cpu_quota.cpp',
      'doings.cpp',
      'flight_record.cpp',
      'handover.cpp',
      'join.cpp',
      'lane.cpp',
      'loop.cpp',
      'meeting.cpp',
      'operation.cpp',
      'participant.cpp',
      'process.cpp',
      'progress.cpp',
      'regroup_calls.cpp',
      'service.cpp',
      'set_actor.cpp',
      'set_handle.cpp',
      'set_waits.cpp',
      'sets.cpp',
      'signature.cpp',
      'survey.cpp',
      'whereabouts.cpp',
      'wiring.cpp',
    ),
    dependencies: actors_dependencies,
    kwargs: hot,
  ),
  dependencies: actors_dependencies,
)
