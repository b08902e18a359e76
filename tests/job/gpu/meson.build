# The topics that are not CUDA's own run on OpenCL too.
if opencl_runtime.found()
  topics = {}
  sources = []
  foreach topic, chosen : {
    'arithmetic': ['pair'],
    'collectives': ['pair', 'three on two hosts'],
    'failures': ['three'],
    'messages': ['three on two hosts'],
    'streams': ['three'],
  }
    sources += topic + '_test.cpp'
    foreach placement : chosen
      name = placement + ' on OpenCL'
      placements += {name: placements[placement]}
      topics += {topic: topics.get(topic, []) + name}
    endforeach
  endforeach
  opencl_suite_test = executable('opencl_suite_test', sources, dependencies: opencl_job_test, kwargs: test_program)
  jobs += {'program': opencl_suite_test, 'topics': topics, 'suites': ['opencl'], 'options': on_opencl}
endif
if not cuda_runtime.found()
  subdir_done()
endif

# The file `jobs` has this folder's topics and placements, since scripts/test-gpus reads it too.
topics = {}
sources = []
foreach line : import('fs').read('jobs').strip().split('\n')
  if line.startswith('#')
    continue
  endif
  words = line.split()
  topic = words[0]
  ranks = 0
  foreach count : words[1].split(',')
    ranks += count.to_int()
  endforeach
  launch = ['-n', ranks.to_string(), '--virtual-hosts', words[1], 'env']
  name = [words[1]]
  foreach index : range(2, words.length())
    launch += words[index]
    name += words[index]
  endforeach
  placement = ' '.join(name)
  placements += {placement: launch}
  sources += topic in topics ? [] : topic + '_test.cpp'
  topics += {topic: topics.get(topic, []) + placement}
endforeach

gpu_test = executable('gpu_test', sources, dependencies: gpu_job_test, kwargs: test_program)
with_key = on_the_double + {'env': on_the_double['env'] + {'TUTTI_KEY': 'for the case that encrypts'}}
jobs += {'program': gpu_test, 'topics': topics, 'suites': ['gpu', 'threads'], 'options': with_key}
