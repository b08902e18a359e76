# How other builds find tutti.
meson.override_dependency('tutti', libtutti)
meson.override_find_program('tutti', tutti_program)

# The run path lets a program find the library in any prefix.
import('pkgconfig').generate(
  name: 'tutti',
  description: 'Collective communication for C++20 coroutines, and for C',
  libraries: ['-L${libdir}', '-Wl,-rpath,${libdir}', '-ltutti', '-pthread'],
)

foreach name : ['tutti-config.cmake', 'tutti-config-version.cmake']
  configure_file(
    input: name + '.in',
    output: name,
    format: 'cmake@',
    configuration: {
      'version': meson.project_version(),
      'soversion': soversion,
      'libdir': get_option('prefix') / get_option('libdir'),
      'includedir': get_option('prefix') / get_option('includedir'),
    },
    install_dir: get_option('libdir') / 'cmake/tutti',
  )
endforeach
