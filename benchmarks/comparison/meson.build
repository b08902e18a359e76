# Declared for the linter: benchmarks/compare builds them itself, with the same flags for every library.
executable('tutti_side', 'tutti_side.cpp', dependencies: libtutti, build_by_default: false)
executable('bare_side', 'bare_side.cpp', build_by_default: false)
if open_mpi.found()
  executable('mpi_side', 'mpi_side.cpp', dependencies: open_mpi, build_by_default: false)
endif
gloo = cpp.find_library('gloo', required: false)
if gloo.found()
  executable('gloo_side', 'gloo_side.cpp', dependencies: [gloo, threads], build_by_default: false)
endif
