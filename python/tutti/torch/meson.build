sources = [
  '__init__.py',
  '_backend.py',
  '_calls.py',
  '_collectives.py',
  '_compile.py',
  '_group.py',
  '_job.py',
  '_memory.py',
  '_pending.py',
  '_quantization.py',
  '_setup.py',
  '_tensors.py',
  '_work.py',
]
if get_option('wheel')
  python.install_sources(sources, subdir: 'tutti/torch')
endif
foreach source : sources
  package_files += import('fs').copyfile(source)
endforeach
