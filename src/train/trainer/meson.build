train_libraries += static_library(
  'train_trainer',
  files(
    'agreement.cpp',
    'bucket.cpp',
    'layout.cpp',
    'local_sgd.cpp',
    'numbers.cpp',
    'registry.cpp',
    'run.cpp',
    'sparse_rows.cpp',
    'strategy_checks.cpp',
    'trainer.cpp',
    'vote.cpp',
  ),
  dependencies: base,
  kwargs: train_part,
)
