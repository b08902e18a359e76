# The headers' inline code and structures may change with the minor version, so that is part of the soname.
version_parts = meson.project_version().split('.')
soversion = version_parts[0] + '.' + version_parts[1]

# A wheel cannot hold the links to a library whose file has the whole version in its name.
library_place = get_option('wheel') ? {'install_dir': package_folder} : {'version': meson.project_version()}

subdir('c')

tutti_library = shared_library(
  'tutti',
  files(
    'cli_hooks.cpp',
    'device_calls.cpp',
    'device_arithmetic.cpp',
    'device_memory.cpp',
    'exit.cpp',
    'future.cpp',
    'log.cpp',
    'mapped.cpp',
    'opencl.cpp',
    'process_set.cpp',
    'promise.cpp',
    'runtime.cpp',
    'trace.cpp',
    'version.cpp',
  ),
  dependencies: actors,
  link_whole: [c_api_library, train_libraries],
  cpp_args: [hot_arguments, '-DTUTTI_BUILDS_LIBRARY'],
  # Its threads and its exit handlers outlive a dlclose, so it is never unloaded.
  link_args: [hot_link_arguments, '-Wl,-z,nodelete', '-Wl,--version-script=' + meson.current_source_dir() / 'exports.map'],
  link_depends: 'exports.map',
  gnu_symbol_visibility: 'inlineshidden',
  override_options: unity_options,
  soversion: soversion,
  install: true,
  kwargs: library_place,
)
libtutti = declare_dependency(link_with: tutti_library, dependencies: public_headers)
