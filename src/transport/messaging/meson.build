messaging = declare_dependency(
  link_with: static_library(
    'messaging',
    files(
      'match_table.cpp',
      'matcher.cpp',
      'message_log.cpp',
      'messenger.cpp',
      'receiving.cpp',
      'rendezvous.cpp',
      'sending.cpp',
    ),
    dependencies: shm_transport,
    kwargs: hot,
  ),
  dependencies: shm_transport,
)
