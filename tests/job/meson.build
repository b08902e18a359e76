# Tests of the public API, which run on every rank of a job. Each folder adds to `jobs` a dictionary with:
#
#   program    the test program
#   topics     for the cases of each TOPIC_test.cpp, the placements in which they run. The sanitizers take only the first.
#   suites     the tests' suites
#   arguments  more arguments for the program, if any
#   options    more keyword arguments for test(), if any
jobs = []
subdir('adasum')
subdir('collectives')
subdir('gpu')
subdir('loops')
subdir('properties')
subdir('quantized')
subdir('runtime')
subdir('sets')
subdir('tensors')
subdir('train')
if opencl_runtime.found()
  subdir('opencl')
endif

foreach job : jobs
  foreach topic, chosen : job['topics']
    foreach placement : chosen
      is_repeat = placement != chosen[0] and 'repeat' not in job['suites']
      test(
        f'@topic@, @placement@',
        tutti_program,
        args: ['run', placements[placement], job['program'], f'--source-file=*/@topic@_test.cpp', job.get('arguments', [])],
        suite: job['suites'] + (is_repeat ? ['repeat'] : []),
        kwargs: {'timeout': 300} + job.get('options', {}),
      )
    endforeach
  endforeach
endforeach
