subdir('checkpoint')
subdir('classifier')
subdir('data')
subdir('named')
subdir('trainer')

if has_cuda
  device_placements = {
    'checkpoint': placements['pair'],
    'classifier': ['-n', '3', '--virtual-hosts', '2,1'],
    'named': ['-n', '3'],
    'trainer': ['-n', '4', '--virtual-hosts', '2,2'],
  }
  device_sources = []
  foreach part, launch : device_placements
    device_sources += part / 'device_test.cpp'
  endforeach
  device_test = executable(
    'device_test',
    device_sources,
    dependencies: [job_test, gpu_double_control, cuda_runtime],
    kwargs: test_program,
  )
  foreach part, launch : device_placements
    test(
      part + ' on the device',
      tutti_program,
      args: ['run', launch, device_test, '--source-file=*/@0@/device_test.cpp'.format(part)],
      depends: gpu_double,
      env: {'LD_LIBRARY_PATH': gpu_double_folder},
      suite: ['train', 'gpu'],
      timeout: 180,
    )
  endforeach
endif
