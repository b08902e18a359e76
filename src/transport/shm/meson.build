shm_transport = declare_dependency(
  link_with: static_library(
    'shm',
    files(
      'available_memory.cpp',
      'copier.cpp',
      'cross_memory.cpp',
      'heap.cpp',
      'loopback_transport.cpp',
      'mapped_zero_copy.cpp',
      'memory_file.cpp',
      'numa.cpp',
      'shm_transport.cpp',
      'snapshot.cpp',
      'staging_area.cpp',
      'wakeup_socket.cpp',
    ),
    dependencies: base,
    kwargs: hot,
  ),
  dependencies: base,
)
