if cpp.check_header('dlpack/dlpack.h')
  dlpack_test = executable('dlpack_test', 'dlpack_test.cpp', dependencies: job_test, kwargs: test_program)
  jobs += {'program': dlpack_test, 'topics': {'dlpack': ['pair']}, 'suites': ['tensors']}
else
  not_built += {'tensors': 'there is no dlpack/dlpack.h'}
endif

if not libtorch.found()
  not_built += {'libtorch': 'the option libtorch is not set'}
  subdir_done()
endif

topics = {
  'data_parallel': ['pair', 'two hosts'],
  'loops': ['pair'],
  'optimizer_state': ['pair'],
  'shares': ['pair'],
  'torch_buffers': ['pair', 'two hosts'],
}
sources = []
foreach topic : topics.keys()
  sources += topic + '_test.cpp'
endforeach
torch_test = executable(
  'torch_test',
  sources,
  cpp_args: '-DFIXTURES="@0@"'.format(meson.current_source_dir() / 'fixtures'),
  dependencies: [job_test, libtorch],
  kwargs: test_program,
)
jobs += {'program': torch_test, 'topics': topics, 'arguments': '--test-suite-exclude=replaced', 'suites': ['libtorch']}
jobs += {
  'program': torch_test,
  'topics': {'optimizer_state': ['pair with a replacement']},
  'arguments': '--test-suite=replaced',
  'suites': ['libtorch'],
}

if get_option('examples')
  test(
    'convnet',
    find_program('sh'),
    args: [
      '-c',
      'output=$("$0" run -n 2 "$1") && echo "$output" | awk \'{ print; last = $NF } END { exit !(last >= 0.89) }\'',
      tutti_program,
      torch_example,
    ],
    suite: ['libtorch', 'thorough'],
    timeout: 300,
  )
endif
