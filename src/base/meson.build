fmt = dependency('fmt', include_type: 'system')

# Only Boost's headers are needed. Meson misses those that lie in the compiler's own path, as conda's do.
boost = dependency('boost', version: '>=1.81', include_type: 'system', required: false)
if not boost.found()
  recent_boost = '#include <boost/version.hpp>\nstatic_assert(BOOST_VERSION >= 108100);'
  assert(cpp.compiles(recent_boost, name: 'Boost'), 'tutti needs the headers of Boost 1.81 or later')
  boost = declare_dependency()
endif

base_library = static_library(
  'base',
  files(
    'closed_on_fork.cpp',
    'control_groups.cpp',
    'copy.cpp',
    'descriptor.cpp',
    'error.cpp',
    'helpers.cpp',
    'log.cpp',
    'log_queue.cpp',
    'log_writer.cpp',
    'out_of_memory.cpp',
    'run_clock.cpp',
    'text.cpp',
    'thread_pool.cpp',
    'user_text.cpp',
    'value.cpp',
  ),
  include_directories: source_root,
  dependencies: [public_headers, fmt],
  kwargs: busy,
)
base = declare_dependency(
  link_with: base_library,
  include_directories: source_root,
  dependencies: [public_headers, boost, fmt],
)
