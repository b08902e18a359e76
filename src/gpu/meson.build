subdir('cuda')

gpu = declare_dependency(
  link_with: static_library(
    'gpu',
    files(
      'cliques.cpp',
      'collective.cpp',
      'dispatch.cpp',
      'errand.cpp',
      'forming.cpp',
      'host_copies.cpp',
      'message.cpp',
      'pipeline.cpp',
      'routine.cpp',
      'segments.cpp',
      'station.cpp',
      'turns.cpp',
      'work.cpp',
    ),
    dependencies: [collectives, cuda_backend],
    kwargs: internal + {'cpp_args': '-fno-plt'},
  ),
  dependencies: [collectives, cuda_backend],
)
