train_libraries += static_library(
  'train_named',
  files(
    'agreement.cpp',
    'arguments.cpp',
    'claim.cpp',
    'launch.cpp',
    'name_cache.cpp',
    'named.cpp',
    'negotiator.cpp',
    'pending.cpp',
    'private_sets.cpp',
    'request.cpp',
    'watchdog.cpp',
  ),
  dependencies: base,
  kwargs: train_part,
)
