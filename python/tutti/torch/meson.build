sources = ['__init__.py', '_backend.py', '_collectives.py', '_compile.py', '_group.py', '_job.py', '_setup.py', '_tensors.py', '_work.py']
python.install_sources(sources, subdir: 'tutti/torch')
foreach source : sources
  package_files += import('fs').copyfile(source)
endforeach
