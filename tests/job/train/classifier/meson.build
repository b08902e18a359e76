topics = {
  'bad_input': ['three', 'alone'],
  'gather': ['three', 'alone', 'uneven hosts'],
  'layer': ['three', 'alone', 'pair', 'five', 'reversed'],
}
sources = []
foreach topic : topics.keys()
  sources += topic + '_test.cpp'
endforeach
classifier_test = executable('classifier_test', sources, dependencies: job_test, kwargs: test_program)
jobs += {'program': classifier_test, 'topics': topics, 'suites': ['classifier', 'train', 'long']}
