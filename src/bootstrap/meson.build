boost = dependency('boost', version: '>=1.81', include_type: 'system')

bootstrap = declare_dependency(dependencies: base)

subdir('launcher')
