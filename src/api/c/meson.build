c_api_library = static_library(
  'c_api',
  files(
    'arguments.cpp',
    'collectives.cpp',
    'errors.cpp',
    'futures.cpp',
    'groups.cpp',
    'messages.cpp',
    'reductions.cpp',
    'runtime.cpp',
    'sets.cpp',
  ),
  dependencies: actors,
  cpp_args: '-DTUTTI_BUILDS_LIBRARY',
  kwargs: internal,
)
