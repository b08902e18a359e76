subdir('kernels')
subdir('algorithms')
