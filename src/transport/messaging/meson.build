messaging = declare_dependency(
  link_with: static_library(
    'messaging',
    files(
      'matcher.cpp',
      'message_log.cpp',
      'rendezvous.cpp',
    ),
    dependencies: shm_transport,
    kwargs: hot,
  ),
  dependencies: shm_transport,
)
