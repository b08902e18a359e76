# Built on request: `meson compile -C build benchmarks`.
alias_target(
  'benchmarks',
  tutti_program,
  executable('overheads', 'overheads.cpp', dependencies: libtutti, build_by_default: false),
)
