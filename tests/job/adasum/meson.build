topics = {
  'adasum': ['three', 'alone', 'pair', 'uneven hosts', 'seven'],
}
sources = []
foreach topic : topics.keys()
  sources += topic + '_test.cpp'
endforeach
adasum_test = executable('adasum_test', sources, dependencies: job_test, kwargs: test_program)
jobs += {'program': adasum_test, 'topics': topics, 'suites': ['adasum']}
