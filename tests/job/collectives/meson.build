# What the property tests do not reach: typed arguments, and mistakes. Every topic needs at least three ranks.
topics = {
  'combine': ['three on two hosts', 'five', 'dealt hosts'],
  'long_parts': ['five on two hosts'],
  'parts': ['three on two hosts'],
  'ragged': ['three on two hosts'],
  'scan': ['three on two hosts'],
}
sources = []
foreach topic : topics.keys()
  sources += topic + '_test.cpp'
endforeach
collectives_test = executable('collectives_test', sources, dependencies: job_test, kwargs: test_program)
jobs += {'program': collectives_test, 'topics': topics, 'suites': ['collectives']}
