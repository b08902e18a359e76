subdir('shm')
subdir('ucx')
subdir('messaging')
