topics = {
  'background': ['uneven hosts'],
  'bad_calls': ['uneven hosts'],
  'bad_files': ['uneven hosts'],
  'format': ['uneven hosts'],
  'links': ['uneven hosts'],
  'replacing': ['uneven hosts'],
  'round_trip': ['uneven hosts', 'reversed'],
}
sources = []
foreach topic : topics.keys()
  sources += topic + '_test.cpp'
endforeach
checkpoint_test = executable(
  'checkpoint_test',
  sources,
  cpp_args: '-DFIXTURES="@0@"'.format(meson.current_source_dir() / 'fixtures'),
  dependencies: [job_test, sodium],
  kwargs: test_program,
)
jobs += {'program': checkpoint_test, 'topics': topics, 'suites': ['checkpoint', 'train', 'long']}

test(
  'killed',
  find_program('killed'),
  args: [tutti_program, executable('checkpoint_saver', 'saver.cpp', dependencies: test_rank, kwargs: test_program)],
  suite: ['checkpoint', 'train', 'long'],
  timeout: 180,
)
