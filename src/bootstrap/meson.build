# Only Boost's headers are needed. Meson misses those that lie in the compiler's own path, as conda's do.
boost = dependency('boost', version: '>=1.81', include_type: 'system', required: false)
if not boost.found()
  recent_boost = '#include <boost/version.hpp>\nstatic_assert(BOOST_VERSION >= 108100);'
  assert(cpp.compiles(recent_boost, name: 'Boost'), 'tutti needs the headers of Boost 1.81 or later')
  boost = declare_dependency()
endif

hwloc = dependency('hwloc', version: '>=2.5', include_type: 'system')
sodium = dependency('libsodium', include_type: 'system')

# PMIx is loaded at first use, so only its headers are needed here.
pmix = dependency('pmix', version: '>=3', required: get_option('pmix'), include_type: 'system')
pmix_arguments = pmix.found() ? ['-DPMIX_FOLDER="@0@"'.format(pmix.get_variable('libdir'))] : []
pmix_headers = pmix.partial_dependency(compile_args: true, includes: true)

bootstrap_library = static_library(
  'bootstrap',
  files(
    'address.cpp',
    'caches.cpp',
    'cipher.cpp',
    'codec.cpp',
    'connection.cpp',
    'coordinator/blame.cpp',
    'coordinator/coordinator.cpp',
    'coordinator/departures.cpp',
    'coordinator/failures.cpp',
    'coordinator/generation.cpp',
    'coordinator/inquiries.cpp',
    'coordinator/lobby.cpp',
    'coordinator/mismatch.cpp',
    'coordinator/orders.cpp',
    'coordinator/regroupings.cpp',
    'coordinator/roster.cpp',
    'coordinator_server.cpp',
    'environment.cpp',
    'hardware.cpp',
    'key.cpp',
    'key_file.cpp',
    'msgpack.cpp',
    'network.cpp',
    'placement.cpp',
    'pmi_channel.cpp',
    pmix.found() ? 'pmix_channel.cpp' : 'pmix_absent.cpp',
    'reception.cpp',
    'rendezvous.cpp',
    'resident.cpp',
    'script_step.cpp',
    'settings.cpp',
    'socket.cpp',
    'trace_desk.cpp',
    'tuning_file.cpp',
    'tuning_text.cpp',
    'venue.cpp',
  ),
  dependencies: [base, algorithms, boost, fuzzed, hwloc, json, sodium, pmix_headers, trace, dependency('dl')],
  cpp_args: pmix_arguments,
  kwargs: cold,
)
bootstrap = declare_dependency(link_with: bootstrap_library, dependencies: [base, trace])

subdir('launcher')
