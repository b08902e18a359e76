highway = dependency('libhwy', include_type: 'system')

# The targets that are left are AVX-512, AVX2, NEON and a portable one. The others would lengthen the build for CPUs
# that are rare, or on which loops that wait for memory gain nothing.
highway_targets = '-DHWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|HWY_AVX3_DL|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)'

kernels_library = static_library(
  'kernels',
  files('adasum_tree.cpp', 'kernels.cpp', 'quantizer.cpp'),
  # A fused multiply-add rounds differently, and only some targets have one.
  cpp_args: [highway_targets, '-ffp-contract=off'],
  include_directories: source_root,
  dependencies: [public_headers, highway],
  kwargs: internal + {'override_options': busy_options + ['unity=off']},  # two files include themselves, once for each target
)
kernels = declare_dependency(
  link_with: [
    static_library('reduction', 'identity.cpp', 'reduction.cpp', dependencies: base, kwargs: hot),
    kernels_library,
  ],
  dependencies: base,
)
