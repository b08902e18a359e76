# Tests that start jobs and programs, and watch them from outside.
subdir('c')
subdir('diagnosis')
subdir('elastic')
subdir('faults')
subdir('install')
subdir('joining')
subdir('launcher')
subdir('memory')
if get_option('examples')
  subdir('examples')
endif
if cuda_runtime.found()
  subdir('gpu')
endif
