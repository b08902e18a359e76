subdir('shm')
subdir('ucx')
