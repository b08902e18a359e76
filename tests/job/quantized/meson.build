quantized_test = executable('quantized_test', 'quantized_test.cpp', dependencies: job_test, kwargs: test_program)
jobs += {
  'program': quantized_test,
  'topics': {'quantized': ['five on three hosts', 'alone', 'three', 'two hosts', 'uneven hosts', 'dealt hosts']},
  'suites': ['quantized'],
}
