fmt = dependency('fmt', include_type: 'system')

base_library = static_library(
  'base',
  files('control_groups.cpp', 'copy.cpp', 'descriptor.cpp', 'error.cpp', 'log.cpp', 'text.cpp', 'user_text.cpp', 'value.cpp'),
  include_directories: source_root,
  dependencies: [public_headers, fmt],
  kwargs: busy,
)
base = declare_dependency(
  link_with: base_library,
  include_directories: source_root,
  dependencies: [public_headers, fmt],
)
