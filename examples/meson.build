# The examples use tutti as any program would: through its public headers and the shared library.
hello_example = executable('hello', 'hello.cpp', dependencies: libtutti)
grid_example = executable('grid', 'grid.cpp', dependencies: libtutti)
farm_example = executable('farm', 'farm.cpp', dependencies: libtutti)
heat_example = executable(
  'heat',
  'heat.c',
  dependencies: [libtutti, cpp.find_library('m')],
  override_options: ['c_std=c99', 'warning_level=3'],
)
asio_example = executable('asio_server', 'asio_server.cpp', dependencies: [libtutti, boost], override_options: ['optimization=0'])
gpu_example = executable('gpu_allreduce', 'gpu_allreduce.cpp', dependencies: [libtutti, cuda_runtime])

# Its time goes to LightGBM.
lightgbm_example = executable('lightgbm', 'lightgbm.cpp', dependencies: [libtutti, lightgbm], override_options: ['optimization=0'])

subdir('common')
train_example = executable('train', 'train.cpp', dependencies: trainer)
two_heads_example = executable('two_heads', 'two_heads.cpp', dependencies: trainer)

# Their time goes to LibTorch, whose headers are slow to optimise.
gpt_example = executable('gpt', 'gpt.cpp', dependencies: [libtorch, trainer], override_options: ['optimization=0'])
torch_example = executable('torch_convnet', 'torch_convnet.cpp', dependencies: [libtorch, trainer], override_options: ['optimization=0'])
