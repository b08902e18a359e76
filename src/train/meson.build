# These folders see the public headers and src/base, and nothing else of tutti.
train_arguments = {'cpp_args': '-DTUTTI_BUILDS_LIBRARY'}
train_part = internal + train_arguments
train_libraries = [static_library('train_common', 'common/agreement.cpp', 'common/waiting.cpp', dependencies: base, kwargs: train_part)]

subdir('checkpoint')
subdir('classifier')
subdir('data')
subdir('elastic')
subdir('named')
subdir('trainer')
