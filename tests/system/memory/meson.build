# It replaces operator new, which ThreadSanitizer does not allow.
out_of_memory_test = executable(
  'out_of_memory_test',
  files('failing_new.cpp', 'out_of_memory_test.cpp', 'programs.cpp', 'trial.cpp'),
  dependencies: [libtutti, unit_test],
  kwargs: test_program,
)

# A job is started for each allocation that fails, so the usual run takes only a sample of them.
test('out of memory', out_of_memory_test, env: {'ALLOCATION_STRIDE': '47'}, suite: ['memory', 'long'], timeout: 600)
test('out of memory, at every allocation', out_of_memory_test, suite: ['memory', 'thorough'], timeout: 3600)
