# Tests of one part of src/, which start no job.
subdir('actors')
subdir('base')
subdir('benchmarks')
subdir('bootstrap')
subdir('control')
subdir('device')
subdir('kernels')
subdir('messaging')
subdir('schedules')
subdir('transport')
if has_cuda
  subdir('gpu_double')
endif
