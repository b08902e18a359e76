traced_rank = executable('traced_rank', 'traced_rank.cpp', dependencies: test_rank, kwargs: test_program)

topics = ['doctor', 'recorder', 'summary', 'trace']
sources = []
foreach topic : topics
  sources += topic + '_test.cpp'
endforeach
diagnosis_test = executable(
  'diagnosis_test',
  sources,
  cpp_args: '-DTRACED_RANK="@0@"'.format(traced_rank.full_path()),
  dependencies: [doctor, json, trace_summary, process_test],
  kwargs: test_program,
)

foreach topic : topics
  test(
    topic,
    diagnosis_test,
    args: f'--source-file=*/@topic@_test.cpp',
    depends: [traced_rank, tutti_program],
    suite: ['diagnosis', 'long', 'threads'],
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
