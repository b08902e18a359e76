named_test = executable(
  'named_test',
  files('errors_test.cpp', 'matching_test.cpp', 'promise_test.cpp', 'waiting_test.cpp'),
  dependencies: job_test,
  kwargs: test_program,
)

foreach topic, chosen : {
  'promise': ['alone'],
  'matching': ['alone', 'pair', 'five', 'uneven hosts'],
  'errors': ['pair', 'five'],
  'waiting': ['pair', 'uneven hosts'],
}
  foreach placement : chosen
    test(
      'named @0@, @1@'.format(topic, placement),
      tutti_program,
      args: ['run', placements[placement], named_test, '--source-file=*/@0@_test.cpp'.format(topic)],
      suite: 'train',
      timeout: 180,
    )
  endforeach
endforeach

if has_cuda
  test(
    'named devices',
    tutti_program,
    args: [
      ['run', '-n', '3'],
      executable(
        'named_devices_test',
        'devices_test.cpp',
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
