# Each folder is a target that names only the folders listed before it.
source_root = include_directories('.')

# A subproject's default options do not count for these.
unity_options = meson.is_subproject() ? ['unity=on', 'unity_size=64'] : []
internal = {'gnu_symbol_visibility': 'inlineshidden', 'pic': true, 'override_options': unity_options}

# A small operation passes through many short functions, so the folders on its path are optimised as one when the
# library is linked. They do not pair neighbouring words in vectors: a load that spans two fresh stores has to wait for
# both to reach the cache.
hot_arguments = ['-fno-plt', '-ftls-model=initial-exec', '-fno-tree-vectorize']
hot_link_arguments = []
if cpp.get_id() == 'gcc' and get_option('optimization') in ['2', '3'] and get_option('b_sanitize') == 'none'
  hot_arguments += '-flto=auto'
  hot_link_arguments += ['-flto=auto', '--param=max-inline-insns-auto=120', '--param=inline-unit-growth=200']
endif

# A build with sanitizers is quick to make only without optimisation, but its tests would crawl unless what they spend
# their time in has some.
busy_options = get_option('optimization') == '0' and get_option('b_sanitize') != 'none' ? ['optimization=1'] : []
busy = internal + {'override_options': unity_options + busy_options}
hot = busy + {'cpp_args': hot_arguments}

# What runs only when a job starts, ends or fails is built for a short compile time.
cold_options = [get_option('optimization') in ['2', '3'] ? 'optimization=1' : 'optimization=0']
cold = internal + {'override_options': unity_options + cold_options}

# The targets that have parsers tell libFuzzer which of their branches an input takes. Tracing comparisons too would
# trace UBSan's, and halve the speed.
can_fuzz = cpp.get_id() == 'clang' and get_option('b_sanitize').contains('address')
fuzzed = declare_dependency(compile_args: can_fuzz ? ['-fsanitize=fuzzer-no-link', '-fno-sanitize-coverage=trace-cmp'] : [])

sodium = dependency('libsodium', include_type: 'system')

subdir('base')
subdir('trace')
subdir('transport')
subdir('collectives')
subdir('device')
subdir('control')
subdir('bootstrap')
subdir('actors')
subdir('train')  # it calls the public API, and is linked into the same library
subdir('api')
subdir('launcher')
subdir('cli')
