shm_transport = declare_dependency(
  link_with: static_library(
    'shm',
    files(
      'copier.cpp',
      'doorbell.cpp',
      'heap.cpp',
      'heap_windows.cpp',
      'loan.cpp',
      'loopback_transport.cpp',
      'memory_file.cpp',
      'shm_transport.cpp',
    ),
    dependencies: base,
    kwargs: hot,
  ),
  dependencies: base,
)
