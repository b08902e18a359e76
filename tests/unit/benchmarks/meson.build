test(
  'comparison',
  find_program('comparison_test.py'),
  env: {'PYTHONPATH': meson.project_source_root() / 'benchmarks', 'PYTHONDONTWRITEBYTECODE': '1'},
  suite: 'benchmarks',
)
