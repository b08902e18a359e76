# The tests of tutti.h, in strict C99.
c_topics = {
  'collectives': ['three on two hosts', 'three', 'alone'],
  'errors': ['pair', 'two hosts'],
  'futures': ['pair', 'two hosts'],
  'joining': ['alone'],
  'messages': ['three on two hosts'],
  'recovery': ['pair with a replacement'],
  'reductions': ['three on two hosts', 'three'],
  'sets': ['three on two hosts'],
}
c_sources = ['main.c']
foreach topic, _ : c_topics
  c_sources += topic + '_test.c'
endforeach

has_devices = cuda_runtime.found()
c_test = executable(
  'c_test',
  c_sources,
  has_devices ? 'devices_test.c' : [],
  c_args: ['-D_POSIX_C_SOURCE=200809L', '-DPROJECT_VERSION="@0@"'.format(meson.project_version()), has_devices ? '-DHAS_CUDA' : []],
  dependencies: [libtutti, has_devices ? cuda_runtime : []],
  build_by_default: false,
  override_options: ['c_std=c99', 'warning_level=3', 'optimization=0'],
)

foreach topic, chosen : c_topics
  foreach placement : chosen
    test(
      f'C @topic@, @placement@',
      tutti_program,
      args: ['run', placements[placement], c_test, topic],
      suite: ['c', placement == chosen[0] ? [] : 'repeat'],
      timeout: 120,
    )
  endforeach
endforeach

if has_devices
  test('C devices', tutti_program, args: ['run', '-n', '2', c_test, 'devices'], suite: 'gpu', timeout: 120, kwargs: on_the_double)
endif

c_unloading = executable('c_unloading', 'unloading.c', dependencies: [public_headers, dependency('dl')], build_by_default: false)
test('C unloading', c_unloading, args: tutti_library, suite: 'c')
