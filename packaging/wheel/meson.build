# What a build by pip needs before it enters src/. pip chooses the Python.
python = import('python').find_installation(pure: false, modules: 'nanobind')

# The library and the program are installed beside the extension module.
package_folder = python.get_install_dir() / 'tutti'

# Meson would stop at the first missing library, and pip's user may have no checkout with scripts/install-packages.
# So this names all missing packages at once, as Debian does.
missing = find_program('pkg-config', required: false).found() ? [] : ['pkg-config']
foreach name, package : {
  'CLI11': 'libcli11-dev',
  'fmt': 'libfmt-dev',
  'hwloc': 'libhwloc-dev',
  'libhwy': 'libhwy-dev',
  'libsodium': 'libsodium-dev',
  'libuv': 'libuv1-dev',
  'nlohmann_json': 'nlohmann-json3-dev',
  'ucx': 'libucx-dev',
}
  missing += dependency(name, required: false).found() ? [] : package
endforeach
has_boost = dependency('boost', required: false).found() or cpp.has_header('boost/version.hpp')
missing += has_boost ? [] : 'libboost1.81-dev'
missing += cpp.has_header('dlpack/dlpack.h') ? [] : 'libdlpack-dev'
missing += python.dependency(required: false).found() ? [] : 'python3-dev'

if missing.length() > 0
  error(
    'tutti needs more of the system\'s packages. On Debian 12, run\n\n    sudo apt install',
    ' '.join(missing) + '\n\nElsewhere their names may differ. tutti\'s environment.yml gets them from conda-forge, without root.',
  )
endif
