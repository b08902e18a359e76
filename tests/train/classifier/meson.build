classifier_test = executable(
  'classifier_test',
  files('bad_input_test.cpp', 'gather_test.cpp', 'layer_test.cpp'),
  dependencies: job_test,
  kwargs: test_program,
)

foreach placement, arguments : {
  'alone': placements['alone'],
  'pair': placements['pair'],
  'three': ['-n', '3'],
  'uneven hosts': placements['uneven hosts'],
  'five': placements['five'],
}
  test('classifier, ' + placement, tutti_program, args: ['run', arguments, classifier_test], suite: 'train', timeout: 180)
endforeach

if has_cuda
  test(
    'gradient of allgather on devices',
    tutti_program,
    args: [
      ['run', '-n', '3', '--virtual-hosts', '2,1'],
      executable(
        'gather_device_test',
        'device_test.cpp',
        dependencies: [job_test, gpu_double_control, cuda_runtime],
        kwargs: test_program,
      ),
    ],
    depends: gpu_double,
    env: {'LD_LIBRARY_PATH': gpu_double_folder},
    suite: 'train',
    timeout: 180,
  )
endif
