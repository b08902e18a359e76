algorithms_library = static_library(
  'algorithms',
  files(
    'algorithms.cpp',
    'alltoall.cpp',
    'binomial.cpp',
    'bruck.cpp',
    'builder.cpp',
    'chain.cpp',
    'direct.cpp',
    'dissemination.cpp',
    'doubling.cpp',
    'group.cpp',
    'in_place.cpp',
    'ring.cpp',
    'selection.cpp',
    'star.cpp',
  ),
  dependencies: kernels,
  kwargs: internal,
)
algorithms = declare_dependency(link_with: algorithms_library, dependencies: kernels)
