subdir('cuda')
subdir('opencl')

gpu = declare_dependency(
  link_with: static_library(
    'gpu',
    files(
      'arithmetic.cpp',
      'collective.cpp',
      'confirmation.cpp',
      'device_context.cpp',
      'device_operation.cpp',
      'forming.cpp',
      'host_copies.cpp',
      'kernel_queue.cpp',
      'message.cpp',
      'pipeline.cpp',
      'platforms.cpp',
      'rank_device.cpp',
      'readiness_watcher.cpp',
      'segments.cpp',
      'set_devices.cpp',
      'work.cpp',
    ),
    dependencies: [collectives, cuda_backend, opencl_backend],
    kwargs: internal + {'cpp_args': '-fno-plt'},
  ),
  dependencies: [collectives, cuda_backend, opencl_backend],
)
