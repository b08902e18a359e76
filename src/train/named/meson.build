train_libraries += static_library(
  'train_named',
  files(
    'rounds.cpp',
    'arguments.cpp',
    'submission.cpp',
    'fused_collective.cpp',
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
