# The tests of messages and shared buffers take exactly two ranks, and those of calls, sets and their orders at least four.
topics = {
  'calls': ['uneven hosts', 'five'],
  'lanes': ['pair', 'uneven hosts'],
  'many': ['pair', 'uneven hosts'],
  'messages': ['pair', 'two hosts'],
  'ordered': ['uneven hosts', 'dealt hosts'],
  'receives': ['uneven hosts', 'three'],
  'repeats': ['pair', 'three', 'uneven hosts'],
  'reproducible': ['pair', 'five', 'uneven hosts', 'dealt hosts'],
  'set_failures': ['uneven hosts', 'five'],
  'sets': ['uneven hosts', 'five'],
  'shared_buffers': ['pair', 'two hosts'],
  'values': ['uneven hosts', 'alone'],
}
sources = []
foreach topic : topics.keys()
  sources += topic + '_test.cpp'
endforeach
sets_test = executable('sets_test', sources, dependencies: job_test, kwargs: test_program)
jobs += {'program': sets_test, 'topics': topics, 'suites': ['sets', 'threads']}
