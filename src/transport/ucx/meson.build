# UCX is loaded at first use, so only its headers are needed here.
ucx_headers = dependency('ucx', version: '>=1.13', include_type: 'system').partial_dependency(
  compile_args: true,
  includes: true,
)

ucx_transport_library = static_library(
  'ucx_transport',
  files('buffer_pool.cpp', 'capabilities.cpp', 'exposed_ranges.cpp', 'frame_cipher.cpp', 'full_socket.cpp'),
  files('inbox.cpp', 'library.cpp', 'outbox.cpp', 'rdma_reads.cpp', 'reader.cpp', 'ucx_transport.cpp'),
  files('wakeup.cpp', 'worker.cpp'),
  cpp_args: '-DUCX_WHEEL_FOLDER="@0@"'.format(get_option('wheel') ? '$ORIGIN/../libucx/lib/' : ''),
  dependencies: [base, sodium, ucx_headers, dependency('dl')],
  kwargs: internal,
)
ucx_transport = declare_dependency(link_with: ucx_transport_library, dependencies: base)
