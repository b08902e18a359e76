algorithms_library = static_library(
  'algorithms',
  files(
    'alltoall.cpp',
    'binary.cpp',
    'binomial.cpp',
    'bruck.cpp',
    'builder.cpp',
    'chain.cpp',
    'direct.cpp',
    'dissemination.cpp',
    'doubling.cpp',
    'in_place.cpp',
    'leaders.cpp',
    'ring.cpp',
    'selection.cpp',
    'star.cpp',
    'striped.cpp',
    'tuning.cpp',
  ),
  dependencies: kernels,
  kwargs: busy,
)
algorithms = declare_dependency(link_with: algorithms_library, dependencies: kernels)
