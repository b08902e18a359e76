placements += {'reversed': placements['uneven hosts'] + ['env', 'REVERSED_WORLD=1']}

subdir('checkpoint')
subdir('classifier')
subdir('data')
subdir('named')
subdir('trainer')

topics = {
  'checkpoint/device': ['pair'],
  'classifier/device': ['three on two hosts'],
  'named/device': ['three'],
  'trainer/device': ['even hosts'],
  'trainer/device_kernels': ['alone'],
}
sources = []
foreach topic : topics.keys()
  sources += topic + '_test.cpp'
endforeach
if cuda_runtime.found()
  device_test = executable('device_test', sources, dependencies: gpu_job_test, kwargs: test_program)
  jobs += {'program': device_test, 'topics': topics, 'suites': ['train', 'gpu', 'threads'], 'options': on_the_double}
endif
if opencl_runtime.found()
  foreach topic, chosen : topics
    name = chosen[0] + ' on OpenCL'
    placements += {name: placements[chosen[0]]}
    topics += {topic: [name]}
  endforeach
  opencl_device_test = executable('opencl_device_test', sources, dependencies: opencl_job_test, kwargs: test_program)
  jobs += {'program': opencl_device_test, 'topics': topics, 'suites': ['opencl', 'train', 'long'], 'options': on_opencl}
endif
