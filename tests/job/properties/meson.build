# The reference makes and compares gigabytes, which is slow without optimisation.
property_reference = static_library(
  'property_reference',
  files('../../support/kernel_reference.cpp', 'contents.cpp', 'values.cpp'),
  cpp_args: '-ffp-contract=off',
  include_directories: '../..',
  dependencies: public_headers,
  kwargs: test_program + {'override_options': ['optimization=1']},
)

property_test = declare_dependency(
  link_with: static_library(
    'property_cases',
    files('cases.cpp', 'expectation.cpp', 'trial.cpp'),
    link_with: property_reference,
    dependencies: [algorithms, job_test],
    kwargs: test_library,
  ),
  dependencies: [algorithms, job_test],
)

topics = {
  'arithmetic': ['pair', 'alone', 'three on two hosts'],
  'operations': ['pair', 'alone', 'three on two hosts'],
}
sources = []
foreach topic : topics.keys()
  sources += topic + '_test.cpp'
endforeach
properties_test = executable('properties_test', sources, dependencies: property_test, kwargs: test_program)
jobs += {'program': properties_test, 'topics': topics, 'suites': ['properties', 'long']}

# Forcing each algorithm takes most of the time, so the larger placements do it only in the suite `thorough`.
jobs += {
  'program': properties_test,
  'topics': {'operations': ['even hosts', 'five in groups', 'five, reproducible']},
  'arguments': '--test-case=the automatic choice*',
  'suites': ['properties', 'repeat'],
}
larger = ['three', 'five', 'two hosts', 'five on two hosts', 'dealt hosts']
jobs += {
  'program': properties_test,
  'topics': {'arithmetic': larger, 'operations': larger},
  'suites': ['thorough', 'repeat'],
  'options': {'timeout': 900},
}

jobs += {
  'program': executable('huge_test', 'huge_test.cpp', dependencies: property_test, kwargs: test_program),
  'topics': {'huge': ['pair', 'two hosts']},
  'suites': ['slow'],
  'options': {'is_parallel': false, 'timeout': 1800},
}
