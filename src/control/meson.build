# Only Boost's headers are needed. Meson misses those that lie in the compiler's own path, as conda's do.
boost = dependency('boost', version: '>=1.81', include_type: 'system', required: false)
if not boost.found()
  recent_boost = '#include <boost/version.hpp>\nstatic_assert(BOOST_VERSION >= 108100);'
  assert(cpp.compiles(recent_boost, name: 'Boost'), 'tutti needs the headers of Boost 1.81 or later')
  boost = declare_dependency()
endif

sodium = dependency('libsodium', include_type: 'system')

control = declare_dependency(
  link_with: static_library(
    'control',
    files(
      'acceptor.cpp',
      'address.cpp',
      'cipher.cpp',
      'codec.cpp',
      'connection.cpp',
      'coordinator/call_order_checker.cpp',
      'coordinator/coordinator.cpp',
      'coordinator/departures.cpp',
      'coordinator/failures.cpp',
      'coordinator/generation.cpp',
      'coordinator/inquiries.cpp',
      'coordinator/job_membership.cpp',
      'coordinator/mismatch.cpp',
      'coordinator/reconfigurations.cpp',
      'coordinator/root_cause_tracker.cpp',
      'coordinator/server.cpp',
      'coordinator/spare_pool.cpp',
      'coordinator/trace_collector.cpp',
      'key.cpp',
      'key_file.cpp',
      'listener.cpp',
      'network.cpp',
      'socket.cpp',
    ),
    dependencies: [base, boost, fuzzed, sodium, trace],
    kwargs: cold,
  ),
  dependencies: [base, trace],
)
