# These folders see the public headers and src/base, and nothing else of tutti.
train_part = internal + {'cpp_args': '-DTUTTI_BUILDS_LIBRARY'}
train_libraries = []

subdir('checkpoint')
subdir('classifier')
subdir('data')
subdir('elastic')
subdir('named')
subdir('trainer')
