topics = {
  'errors': ['pair', 'five'],
  'matching': ['pair', 'alone', 'reversed'],
  'promise': ['alone'],
  'waiting': ['pair', 'uneven hosts'],
}
sources = []
foreach topic : topics.keys()
  sources += topic + '_test.cpp'
endforeach
named_test = executable('named_test', sources, dependencies: job_test, kwargs: test_program)
jobs += {'program': named_test, 'topics': topics, 'suites': ['named', 'train', 'threads']}
