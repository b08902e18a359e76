json = dependency('nlohmann_json', include_type: 'system')

trace = declare_dependency(
  link_with: static_library(
    'trace',
    files('details.cpp', 'file.cpp', 'recorder.cpp'),
    dependencies: [base, json],
    kwargs: busy,
  ),
  dependencies: base,
)
