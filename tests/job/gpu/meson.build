gpu_test = executable(
  'gpu_test',
  files(
    'arithmetic_test.cpp',
    'bad_input_test.cpp',
    'collectives_test.cpp',
    'devices_test.cpp',
    'failures_test.cpp',
    'loss_test.cpp',
    'messages_test.cpp',
    'routes_test.cpp',
    'streams_test.cpp',
    'versions_test.cpp',
  ),
  dependencies: [job_test, gpu_double_control, cuda_runtime],
  kwargs: test_program,
)

foreach line : import('fs').read('jobs').strip().split('\n')
  if line.startswith('#')
    continue
  endif
  words = line.split()
  ranks = 0
  foreach count : words[1].split(',')
    ranks += count.to_int()
  endforeach
  variables = ['LD_LIBRARY_PATH=' + gpu_double_folder]
  foreach index : range(2, words.length())
    variables += words[index]
  endforeach
  test(
    '@0@, @1@'.format(words[0], words[1]),
    tutti_program,
    args: [
      ['run', '-n', ranks.to_string(), '--virtual-hosts', words[1]],
      [gpu_test, '--source-file=*/@0@_test.cpp'.format(words[0])],
    ],
    depends: gpu_double,
    env: variables,
    suite: 'gpu',
    timeout: 180,
  )
endforeach
