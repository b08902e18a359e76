# Declared for the linter: benchmarks/compare builds them itself, with the same flags for every library.
executable('tutti_side', 'tutti_side.cpp', dependencies: libtutti, kwargs: on_request)
executable('bare_side', 'bare_side.cpp', kwargs: on_request)
if open_mpi.found()
  executable('mpi_side', 'mpi_side.cpp', dependencies: open_mpi, kwargs: on_request)
endif
