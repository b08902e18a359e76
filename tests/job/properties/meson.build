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
    kwargs: test_program,
  ),
  dependencies: [algorithms, job_test],
)

properties_test = executable(
  'properties_test',
  files('arithmetic_test.cpp', 'operations_test.cpp'),
  dependencies: property_test,
  kwargs: test_program,
)

foreach placement, launch : {
  'alone': placements['alone'],
  'pair': placements['pair'],
  'three': ['-n', '3'],
  'five': placements['five'],
  'two hosts': placements['two hosts'],
  'five on two hosts': ['-n', '5', '--virtual-hosts', '3,2'],
  'dealt hosts': placements['dealt hosts'],
}
  # Forcing each algorithm is the slowest case, and smaller placements have the same shapes.
  left_out = placement in ['five', 'dealt hosts'] ? ['--test-case-exclude=every algorithm is right for any*'] : []
  foreach topic : ['arithmetic', 'operations']
    test(
      '@0@, @1@'.format(topic, placement),
      tutti_program,
      args: ['run', launch, properties_test, '--source-file=*/@0@_test.cpp'.format(topic), left_out],
      suite: 'properties',
      timeout: 600,
    )
  endforeach
endforeach

foreach mode : ['TUTTI_GROUP_SIZE=2', 'TUTTI_REPRODUCIBLE=1']
  test(
    'operations, ' + mode,
    tutti_program,
    args: ['run', placements['five'], properties_test, '--test-case=the automatic choice*'],
    env: [mode, 'TUTTI_LANES=2'],
    suite: 'properties',
    timeout: 600,
  )
endforeach

huge_test = executable('huge_test', 'huge_test.cpp', dependencies: property_test, kwargs: test_program)
foreach placement : ['pair', 'two hosts']
  test(
    'huge counts, ' + placement,
    tutti_program,
    args: ['run', placements[placement], huge_test],
    suite: 'slow',
    is_parallel: false,
    timeout: 1800,
  )
endforeach
