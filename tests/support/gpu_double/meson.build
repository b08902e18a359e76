gpu_double_library = shared_library(
  'cudart',
  files(
    'arithmetic.cpp',
    'communicator.cpp',
    'connections.cpp',
    'control.cpp',
    'cuda_graphs.cpp',
    'cuda_memory.cpp',
    'cuda_modules.cpp',
    'cuda_streams.cpp',
    'device.cpp',
    'group.cpp',
    'kernel.cpp',
    'launch.cpp',
    'memory.cpp',
    'mesh.cpp',
    'nccl_communicators.cpp',
    'nccl_operations.cpp',
    'order.cpp',
    'rendezvous.cpp',
    'state.cpp',
    'stream.cpp',
  ),
  soversion: '13',
  cpp_args: '-ffp-contract=off',
  # Its threads outlive a dlclose.
  link_args: ['-Wl,--version-script=' + meson.current_source_dir() / 'exports.map', '-Wl,-z,nodelete'],
  link_depends: 'exports.map',
  dependencies: [cuda_headers, threads],
  build_by_default: false,
  override_options: ['optimization=1'],
)

# The loader sees that the three names are one file, and loads it once.
gpu_double = [gpu_double_library]
foreach name : ['libnccl.so.2', 'libcuda.so.1']
  gpu_double += custom_target(
    name,
    output: name,
    command: ['ln', '-sf', 'libcudart.so.13', '@OUTPUT@'],
    depends: gpu_double_library,
  )
endforeach

gpu_double_folder = meson.current_build_dir()
