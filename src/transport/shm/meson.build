shm_transport = declare_dependency(
  link_with: static_library(
    'shm',
    files('copier.cpp', 'doorbell.cpp', 'loan.cpp', 'loopback_transport.cpp', 'shm_transport.cpp'),
    dependencies: base,
    kwargs: hot,
  ),
  dependencies: base,
)
