tutti_library = shared_library(
  'tutti',
  files(
    'cli_hooks.cpp',
    'cuda.cpp',
    'device_memory.cpp',
    'future.cpp',
    'log.cpp',
    'mapped.cpp',
    'process_set.cpp',
    'promise.cpp',
    'runtime.cpp',
    'trace.cpp',
    'version.cpp',
    'watch.cpp',
  ),
  dependencies: actors,
  link_whole: train_libraries,
  cpp_args: [hot_arguments, '-DTUTTI_BUILDS_LIBRARY'],
  link_args: hot_link_arguments,
  gnu_symbol_visibility: 'inlineshidden',
  version: meson.project_version(),
  install: true,
)
libtutti = declare_dependency(link_with: tutti_library, dependencies: public_headers)
meson.override_dependency('tutti', libtutti)

# The run path lets a program find the library in any prefix.
import('pkgconfig').generate(
  name: 'tutti',
  description: 'Collective communication for C++20 coroutines',
  libraries: ['-L${libdir}', '-Wl,-rpath,${libdir}', '-ltutti', '-pthread'],
)
