topics = {
  'arguments': ['pair', 'alone', 'uneven hosts'],
  'callbacks': ['pair', 'two hosts'],
  'callers': ['pair', 'uneven hosts'],
  'conditions': ['pair', 'alone'],
  'coroutine': ['pair', 'alone', 'two hosts'],
  'cross_memory': ['pair', 'uneven hosts'],
  'diagnosis': ['uneven hosts'],
  'helpers': ['pair', 'alone', 'three', 'three on two hosts'],
  'joining': ['pair', 'two hosts'],
  'log': ['pair'],
  'mapped': ['pair', 'uneven hosts'],
  'mapped_fork': ['pair'],
  'mismatch': ['pair', 'five', 'two hosts', 'uneven hosts', 'dealt hosts', 'three interfaces'],
  'offload': ['alone', 'pair'],
  'promises': ['pair', 'alone', 'two hosts', 'uneven hosts'],
  'random_futures': ['pair', 'alone', 'two hosts'],
  'random_jobs': ['alone'],
  'recovery': ['uneven hosts', 'alone', 'pair', 'dealt hosts'],
  'results': ['pair', 'alone', 'uneven hosts'],
  'several_runtimes': ['three', 'three on two hosts'],
  'unreceived': ['pair', 'two hosts'],
  'waiting': ['pair', 'two hosts'],
}
sources = []
foreach topic : topics.keys()
  sources += topic + '_test.cpp'
endforeach
runtime_test = executable('runtime_test', sources, dependencies: job_test, kwargs: test_program)
jobs += {'program': runtime_test, 'topics': topics, 'suites': ['runtime', 'threads']}

# It replaces operator new, which ThreadSanitizer does not allow.
allocation_test = executable('allocation_test', 'allocation_test.cpp', dependencies: job_test, kwargs: test_program)
jobs += {'program': allocation_test, 'topics': {'allocation': ['pair', 'five', 'two hosts']}, 'suites': ['runtime']}
