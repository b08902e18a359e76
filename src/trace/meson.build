json = dependency('nlohmann_json', include_type: 'system')

trace = declare_dependency(
  link_with: static_library(
    'trace',
    files('batch_index.cpp', 'details.cpp', 'file.cpp', 'recorder.cpp', 'writer.cpp'),
    dependencies: [base, json],
    kwargs: busy,
  ),
  dependencies: base,
)
