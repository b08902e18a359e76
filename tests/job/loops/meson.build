topics = {
  'asio': ['pair', 'two hosts'],
  'uv': ['two hosts', 'pair'],
}
sources = []
foreach topic : topics.keys()
  sources += topic + '_test.cpp'
endforeach
loops_test = executable('loops_test', sources, dependencies: [job_test, boost, libuv], kwargs: test_program)
jobs += {'program': loops_test, 'topics': topics, 'suites': ['loops', 'threads']}
