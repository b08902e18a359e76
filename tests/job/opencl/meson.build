# The device suite runs on OpenCL too. These are the cases that only OpenCL has.
topics = {'opencl/bad_input': ['three on two hosts'], 'opencl/spans': ['pair']}
opencl_test = executable(
  'opencl_test',
  files('bad_input_test.cpp', 'spans_test.cpp'),
  dependencies: [job_test, opencl_runtime],
  kwargs: test_program,
)

# PoCL's largest buffer is then 256 MiB.
jobs += {'program': opencl_test, 'topics': topics, 'suites': ['opencl'], 'options': {'env': on_opencl['env'] + {'POCL_MEMORY_LIMIT': '1'}}}

# This program does not link the loader. The first run gives the loader a folder without drivers.
missing_test = executable('opencl_missing_test', 'missing_test.cpp', dependencies: job_test, kwargs: test_program)
test(
  'no OpenCL platform',
  tutti_program,
  args: ['run', placements['pair'], missing_test],
  env: {'OCL_ICD_VENDORS': meson.current_source_dir(), 'EXPECTED_CAUSE': 'its loader finds no platform'},
  suite: 'opencl',
)
test(
  'no OpenCL loader',
  tutti_program,
  args: ['run', placements['pair'], missing_test],
  env: {'LD_LIBRARY_PATH': meson.current_source_dir() / 'broken_loader', 'EXPECTED_CAUSE': 'loader is not installed'},
  suite: 'opencl',
)
