# A program that links a sanitized library needs flags that tutti.pc does not give.
if get_option('b_sanitize') == 'none'
  test(
    'relocated',
    find_program('relocated.sh'),
    args: [
      meson.global_build_root(),
      get_option('prefix'),
      get_option('bindir'),
      get_option('libdir'),
      meson.project_source_root() / 'examples/hello.cpp',
      cpp.cmd_array(),
    ],
    depends: tutti_program,
    suite: 'install',
    timeout: 120,
  )
endif
