troubled_rank = executable('troubled_rank', 'troubled_rank.cpp', dependencies: test_rank, kwargs: test_program)

topics = [
  'bench',
  'binding',
  'disturbance',
  'hostfile',
  'job',
  'output',
  'remote',
  'restarts',
  'shutdown',
  'signal',
  'start',
  'tuning',
]
sources = []
foreach topic : topics
  sources += topic + '_test.cpp'
endforeach
launcher_test = executable(
  'launcher_test',
  sources,
  cpp_args: '-DTROUBLED_RANK="@0@"'.format(troubled_rank.full_path()),
  dependencies: [bench, launcher, process_test],
  kwargs: test_program,
)

foreach topic : topics
  test(
    topic,
    launcher_test,
    args: f'--source-file=*/@topic@_test.cpp',
    depends: [troubled_rank, tutti_program],
    suite: ['launcher', 'long'],
    timeout: 180,
  )
endforeach

foreach script : ['over-sshd', 'rendezvous']
  test(script, find_program(script), args: [tutti_program, troubled_rank], suite: ['launcher', 'long'], timeout: 180)
endforeach

test('help', find_program('help'), args: [tutti_program, meson.project_version()], suite: 'launcher')
