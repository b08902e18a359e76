joining_dependencies = [bootstrap, collectives, gpu, shm_transport, ucx_transport]
joining = declare_dependency(
  link_with: static_library(
    'joining',
    files(
      'bootstrap_client.cpp',
      'cache_probe.cpp',
      'core_share.cpp',
      'encryption.cpp',
      'host_probe.cpp',
      'interface_selection.cpp',
      'job_topology.cpp',
      'join.cpp',
      'locality.cpp',
      'peer_info.cpp',
      'rdma_check.cpp',
      'standby_check.cpp',
    ),
    dependencies: [joining_dependencies, boost, hwloc],
    kwargs: cold,
  ),
  dependencies: joining_dependencies,
)
