cli11 = dependency('CLI11', include_type: 'system')

subdir('bench')
subdir('doctor')
subdir('trace')

# From the folder of the installed program to that of the library, wherever the prefix is moved.
bin_parts = (get_option('prefix') / get_option('bindir')).split('/')
lib_parts = (get_option('prefix') / get_option('libdir')).split('/')
up = []
down = []
index = 0
foreach part : bin_parts
  if up.length() > 0 or part != lib_parts.get(index, '')
    up += '..'
  endif
  index += 1
endforeach
foreach position : range(bin_parts.length() - up.length(), lib_parts.length())
  down += lib_parts[position]
endforeach
program_place = {'install_rpath': '/'.join(['$ORIGIN'] + up + down)}
if get_option('wheel')
  program_place = {'install_dir': package_folder, 'install_rpath': '$ORIGIN'}
endif

tutti_program = executable(
  'tutti',
  files('bench.cpp', 'doctor.cpp', 'main.cpp', 'run.cpp', 'trace.cpp'),
  dependencies: [base, bench, cli11, doctor, launcher, trace_summary],
  override_options: unity_options + ['optimization=0'],  # it only reads the command line, and CLI11 is slow to optimise
  install: true,
  kwargs: program_place,
)
