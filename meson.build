project(
  'tutti',
  'cpp',
  version: '1.1.0',
  meson_version: '>=1.0',
  default_options: [
    'cpp_std=c++20',
    'buildtype=release',
    'b_ndebug=if-release',
    'warning_level=2',
    'pkgconfig.relocatable=true',
    # Most of a file's compile time goes to the standard headers, so the files of a target are compiled as one.
    'unity=on',
    'unity_size=64',
  ],
)

cpp = meson.get_compiler('cpp')
add_project_arguments(
  cpp.get_supported_arguments('-Wshadow=local', '-Wnon-virtual-dtor', '-Woverloaded-virtual'),
  cpp.get_id() == 'gcc' ? '-Wno-subobject-linkage' : [],  # GCC takes the files of a unity build for headers
  language: 'cpp',
)

threads = dependency('threads')
public_headers = declare_dependency(include_directories: 'include', dependencies: threads)

# CUDA and NCCL are loaded at first use, so the library needs only their headers, and nvcc for its kernels.
cuda_home = get_option('toolkit')
if cuda_home == ''
  nvcc = find_program('nvcc', required: false)
  cuda_home = nvcc.found() ? import('fs').parent(import('fs').parent(nvcc.full_path())) : '/usr/local/cuda'
endif
cuda_includes = cuda_home == '/usr' ? [] : ['-isystem', cuda_home / 'include']
nvcc = find_program(cuda_home / 'bin/nvcc', 'nvcc', required: get_option('cuda'))
has_cuda = nvcc.found() and cpp.check_header('nccl.h', args: cuda_includes, required: get_option('cuda'))
cuda_headers = declare_dependency(compile_args: cuda_includes)

# For the examples and tests that call CUDA themselves.
cuda_runtime = disabler()
if has_cuda
  cudart = cpp.find_library('cudart', dirs: [cuda_home / 'lib64', cuda_home / 'lib'], required: false, disabler: true)
  cuda_runtime = declare_dependency(dependencies: [cuda_headers, cudart])
endif

# OpenCL's loader is opened at first use too. The examples and tests that call OpenCL themselves link it.
opencl_version = '-DCL_TARGET_OPENCL_VERSION=120'
has_opencl = cpp.check_header('CL/cl.h', args: opencl_version, required: get_option('opencl'))
opencl_runtime = disabler()
if has_opencl
  opencl_loader = cpp.find_library('OpenCL', required: false, disabler: true)
  opencl_runtime = declare_dependency(compile_args: opencl_version, dependencies: opencl_loader)
endif

# For the example and the tests of tutti/torch.hpp. The library does not need it.
libtorch = disabler()
torch_home = get_option('libtorch')
if torch_home != ''
  torch_flags = ['-isystem', torch_home / 'include/torch/csrc/api/include']
  torch_links = ['-ltorch', '-ltorch_cpu', '-lc10']
  if torch_home != '/usr'
    torch_flags += ['-isystem', torch_home / 'include']
    torch_links = ['-L' + torch_home / 'lib', '-Wl,-rpath,' + torch_home / 'lib'] + torch_links
  endif
  libtorch = declare_dependency(compile_args: torch_flags, link_args: torch_links)
endif

# For the example that trains with LightGBM.
lightgbm = disabler()
lightgbm_home = get_option('lightgbm')
if lightgbm_home != ''
  lightgbm = declare_dependency(link_args: [lightgbm_home / 'lib_lightgbm.so', '-Wl,-rpath,' + lightgbm_home])
endif

if get_option('wheel')
  subdir('packaging/wheel')
  subdir('src')
  subdir('python')
  subdir_done()
endif

install_subdir('include/tutti', install_dir: get_option('includedir'))
subdir('src')
subdir('packaging')
if meson.is_subproject()
  subdir_done()
endif
if get_option('python') != ''
  python = import('python').find_installation(get_option('python'), pure: false, modules: 'nanobind')
  subdir('python')
endif
if get_option('examples') or get_option('tests')
  add_languages('c', native: false)  # the library itself has none
endif
if get_option('examples')
  subdir('examples')
endif
if get_option('tests')
  subdir('tests')
endif
subdir('benchmarks')
