train_libraries += static_library(
  'train_named',
  files(
    'fused_collective.cpp',
    'name_cache.cpp',
    'named.cpp',
    'negotiator.cpp',
    'pending.cpp',
    'request.cpp',
    'rounds.cpp',
    'submission.cpp',
    'watchdog.cpp',
  ),
  dependencies: base,
  kwargs: train_part,
)
