hwloc = dependency('hwloc', version: '>=2.5', include_type: 'system')

# PMIx is loaded at first use, so only its headers are needed here.
pmix = dependency('pmix', version: '>=3', required: get_option('pmix'), include_type: 'system')
pmix_arguments = pmix.found() ? ['-DPMIX_FOLDER="@0@"'.format(pmix.get_variable('libdir'))] : []
pmix_headers = pmix.partial_dependency(compile_args: true, includes: true)

bootstrap_library = static_library(
  'bootstrap',
  files(
    'embedded_coordinator.cpp',
    'environment.cpp',
    'hardware.cpp',
    'join_attempts.cpp',
    'placement.cpp',
    'pmi_channel.cpp',
    pmix.found() ? 'pmix_channel.cpp' : 'pmix_absent.cpp',
    'rendezvous.cpp',
    'script_step.cpp',
    'settings.cpp',
    'store_entry.cpp',
    'tuning_file.cpp',
    'tuning_text.cpp',
  ),
  dependencies: [base, algorithms, boost, control, fuzzed, hwloc, pmix_headers, trace, dependency('dl')],
  cpp_args: pmix_arguments,
  kwargs: cold,
)
bootstrap = declare_dependency(link_with: bootstrap_library, dependencies: control)

subdir('joining')
