# Tests of the public API, which run on every rank of a job.
subdir('adasum')
subdir('loops')
subdir('properties')
subdir('runtime')
subdir('sets')
subdir('tensors')
subdir('train')
if has_cuda
  subdir('gpu')
endif
