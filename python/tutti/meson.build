# The build folder gets the whole package, so that it can be imported from there.
native_module = python.extension_module(
  '_native',
  native_sources,
  dependencies: [libtutti, nanobind_headers],
  link_with: nanobind,
  gnu_symbol_visibility: 'hidden',
  install: get_option('wheel'),
  install_rpath: '$ORIGIN',
  subdir: 'tutti',
)

sources = [
  '__init__.py',
  '_errors.py',
  '_exit.py',
  '_future.py',
  '_native.pyi',
  '_process_set.py',
  '_runtime.py',
  '_tasks.py',
  'py.typed',
]
if get_option('wheel')
  python.install_sources(sources, '__main__.py', subdir: 'tutti')
endif
foreach source : sources
  package_files += import('fs').copyfile(source)
endforeach

subdir('torch')
