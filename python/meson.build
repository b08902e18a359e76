# nanobind comes as sources, which each module compiles for itself.
nanobind_home = run_command(python, '-c', 'import nanobind; print(nanobind.__path__[0])', check: true).stdout().strip()
nanobind_headers = declare_dependency(
  compile_args: ['-isystem', nanobind_home / 'include', '-isystem', nanobind_home / 'ext/robin_map/include'],
  dependencies: python.dependency(include_type: 'system'),
)
nanobind = static_library(
  'nanobind',
  nanobind_home / 'src/nb_combined.cpp',
  cpp_args: ['-fno-strict-aliasing', '-w'],
  dependencies: nanobind_headers,
  gnu_symbol_visibility: 'hidden',
  override_options: ['unity=off'],
)

cpp.check_header('dlpack/dlpack.h', required: true)
native_sources = files(
  'native/array.cpp',
  'native/module.cpp',
  'native/operation.cpp',
  'native/place.cpp',
  'native/process_set.cpp',
  'native/runtime.cpp',
  'native/waiting.cpp',
)

package_files = []
subdir('tutti')
alias_target('python-package', native_module, package_files)
