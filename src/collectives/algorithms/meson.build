algorithms_library = static_library(
  'algorithms',
  files(
    'algorithms.cpp',
    'builder.cpp',
    'direct.cpp',
    'dissemination.cpp',
    'doubling.cpp',
    'group.cpp',
    'in_place.cpp',
    'ring.cpp',
    'star.cpp',
    'tree.cpp',
  ),
  dependencies: kernels,
  kwargs: internal,
)
algorithms = declare_dependency(link_with: algorithms_library, dependencies: kernels)
