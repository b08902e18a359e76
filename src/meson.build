# Each folder is a target that names only the folders listed before it.
source_root = include_directories('.')
internal = {'gnu_symbol_visibility': 'inlineshidden', 'pic': true}

subdir('base')
subdir('transport')
subdir('collectives')
subdir('bootstrap')
subdir('actors')
subdir('api')
subdir('cli')
