doctor_dependencies = [algorithms, base, boost, bootstrap, gpu, libtutti, shm_transport]
doctor = declare_dependency(
  link_with: static_library(
    'doctor',
    files('facts.cpp', 'findings.cpp', 'links.cpp', 'report.cpp'),
    dependencies: doctor_dependencies,
    kwargs: cold,
  ),
  dependencies: doctor_dependencies,
)
