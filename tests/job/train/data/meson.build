topics = {
  'metrics': ['uneven hosts', 'alone'],
  'sampler': ['uneven hosts', 'alone'],
}
sources = []
foreach topic : topics.keys()
  sources += topic + '_test.cpp'
endforeach
data_test = executable('data_test', sources, dependencies: job_test, kwargs: test_program)
jobs += {'program': data_test, 'topics': topics, 'suites': ['data', 'train', 'long']}
