project('hello', 'cpp', default_options: ['cpp_std=c++20'])

hello = executable('hello', 'hello.cpp', dependencies: dependency('tutti'))
test('two ranks', find_program('tutti'), args: ['run', '-n', '2', hello])
