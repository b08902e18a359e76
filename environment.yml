# All that building and testing tutti takes, without root. docs/install.md has the commands.
name: tutti
channels:
  - conda-forge
  - nodefaults
dependencies:
  - cxx-compiler
  - gxx>=12
  - meson>=1.0
  - ninja
  - pkg-config
  - cmake
  - libuv>=1.44
  - ucx>=1.13
  - libboost-headers>=1.81
  - libhwy
  - libhwloc>=2.5
  - libxml2-devel # hwloc's pkg-config file asks for it
  - cli11
  - fmt
  - nlohmann_json
  - libsodium
  # For the examples and the tests.
  - c-compiler
  - openblas
  - zlib
  - doctest
  - dlpack
