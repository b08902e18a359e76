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
      cpp.cmd_array(),
    ],
    depends: tutti_program,
    suite: 'install',
    timeout: 120,
  )
  test(
    'exports',
    find_program('exports.sh'),
    args: [tutti_library, soversion, meson.project_source_root() / 'include'],
    suite: 'install',
  )
endif

# Declared for the linter: the scripts here build them.
executable('c_consumer', 'consumer/c/hello.c', dependencies: libtutti, kwargs: test_program)
executable('consumer', 'consumer/hello.cpp', dependencies: libtutti, kwargs: test_program)
