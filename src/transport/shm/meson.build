shm_transport = declare_dependency(
  link_with: static_library(
    'shm',
    files(
      'available_memory.cpp',
      'copier.cpp',
      'doorbell.cpp',
      'heap.cpp',
      'heap_windows.cpp',
      'loan.cpp',
      'loopback_transport.cpp',
      'memory_file.cpp',
      'shm_transport.cpp',
      'snapshot.cpp',
    ),
    dependencies: base,
    kwargs: hot,
  ),
  dependencies: base,
)
