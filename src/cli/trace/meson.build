trace_summary = declare_dependency(
  link_with: static_library(
    'trace_summary',
    files('delays.cpp', 'reader.cpp', 'report.cpp', 'summary.cpp'),
    dependencies: [base, json],
    kwargs: cold,
  ),
  dependencies: base,
)
