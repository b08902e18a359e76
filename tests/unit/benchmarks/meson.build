foreach topic : ['comparison', 'preparation']
  test(
    topic,
    find_program(topic + '_test.py'),
    env: {'PYTHONPATH': meson.project_source_root() / 'benchmarks', 'PYTHONDONTWRITEBYTECODE': '1'},
    suite: 'benchmarks',
  )
endforeach
