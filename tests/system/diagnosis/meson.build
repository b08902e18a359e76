traced_rank = executable('traced_rank', 'traced_rank.cpp', dependencies: test_rank, kwargs: test_program)

diagnosis_test = executable(
  'diagnosis_test',
  files('doctor_test.cpp', 'recorder_test.cpp', 'summary_test.cpp', 'trace_test.cpp', '../../support/process.cpp'),
  cpp_args: [
    '-DPRETEND_SSH="@0@"'.format(meson.current_source_dir() / '../../support/pretend-ssh'),
    '-DTRACED_RANK="@0@"'.format(traced_rank.full_path()),
    '-DTUTTI_PROGRAM="@0@"'.format(tutti_program.full_path()),
  ],
  dependencies: [doctor, json, trace_summary, unit_test],
  kwargs: test_program,
)

foreach topic : ['doctor', 'recorder', 'summary', 'trace']
  test(
    topic,
    diagnosis_test,
    args: '--source-file=*/@0@_test.cpp'.format(topic),
    depends: [traced_rank, tutti_program],
    suite: 'diagnosis',
    timeout: 180,
  )
endforeach

if has_cuda
  test(
    'doctor on the double',
    find_program('sh'),
    args: ['-c', '"$0" doctor | grep -E "GPUs +2, with NCCL 2"', tutti_program],
    env: {'LD_LIBRARY_PATH': gpu_double_folder, 'CUDA_VISIBLE_DEVICES': '0,1'},
    depends: gpu_double,
    suite: 'gpu',
  )
endif
