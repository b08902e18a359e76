transport_fixture = declare_dependency(
  link_with: static_library(
    'transport_fixture',
    files('peer.cpp', 'processes.cpp'),
    dependencies: [doctest, shm_transport, standard_headers, ucx_transport],
    kwargs: test_library,
  ),
  dependencies: [unit_test, shm_transport, ucx_transport],
)

# Two programs, because a process that forks ranks must not have loaded UCX.
transport_tests = {
  'in one process': executable(
    'one_process',
    files('available_memory_test.cpp', 'encryption_test.cpp', 'numa_test.cpp', 'one_process_test.cpp'),
    files('rdma_test.cpp', 'staging_area_test.cpp'),
    dependencies: [transport_fixture, ucx_headers],
    kwargs: test_program,
  ),
  'across processes': executable('processes', 'processes_test.cpp', dependencies: transport_fixture, kwargs: test_program),
}

# Each of these makes UCX use other protocols.
ucx_variants = {
  'rendezvous only': {'UCX_RNDV_THRESH': '0'},
  'eager only': {'UCX_RNDV_THRESH': 'inf'},
  'mixed protocols': {'UCX_RNDV_THRESH': '32K', 'UCX_ZCOPY_THRESH': '16K', 'UCX_TCP_TX_SEG_SIZE': '4K'},
}

foreach name, program : transport_tests
  test(name, program, suite: 'transport', env: {'UCX_NET_DEVICES': 'lo'}, timeout: 120)
  foreach variant, settings : ucx_variants
    test(
      f'@name@, UCX @variant@',
      program,
      args: '--test-case-exclude=*<shm>,*by default*',
      suite: ['transport', 'repeat'],
      env: settings + {'UCX_NET_DEVICES': 'lo'},
      timeout: 120,
    )
  endforeach
endforeach
