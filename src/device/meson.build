subdir('cuda')

gpu = declare_dependency(
  link_with: static_library(
    'gpu',
    files(
      'collective.cpp',
      'communicators.cpp',
      'device_context.cpp',
      'device_operation.cpp',
      'dispatch.cpp',
      'forming.cpp',
      'host_copies.cpp',
      'launch_order.cpp',
      'message.cpp',
      'pipeline.cpp',
      'segments.cpp',
      'work.cpp',
    ),
    dependencies: [collectives, cuda_backend],
    kwargs: internal + {'cpp_args': '-fno-plt'},
  ),
  dependencies: [collectives, cuda_backend],
)
