topics = {
  'classifier': ['pair', 'alone', 'three'],
  'gradients': ['uneven hosts', 'alone', 'pair', 'five on three hosts'],
  'local_sgd': ['pair', 'alone', 'uneven hosts'],
  'misuse': ['pair', 'alone', 'three'],
  'mixed_precision': ['pair', 'alone', 'three on two hosts'],
  'resume': ['pair', 'alone', 'reversed'],
  'safeguards': ['pair', 'alone', 'uneven hosts'],
  'sharding': ['three', 'alone', 'pair', 'reversed', 'five on three hosts', 'six', 'dealt hosts'],
  'slow_links': ['three on two hosts', 'alone', 'pair', 'reversed'],
}
sources = []
foreach topic : topics.keys()
  sources += topic + '_test.cpp'
endforeach
trainer_test = executable('trainer_test', sources, dependencies: job_test, kwargs: test_program)
jobs += {'program': trainer_test, 'topics': topics, 'suites': ['trainer', 'train', 'long']}
