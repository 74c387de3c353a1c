# The programs use the public API alone, and find the library wherever the prefix is moved.
bindir_to_prefix = '.'
foreach folder : get_option('bindir').split('/')
  bindir_to_prefix = bindir_to_prefix / '..'
endforeach
to_library = '$ORIGIN' / bindir_to_prefix / get_option('libdir')

command_line = static_library(
  'command_line',
  'command_line.cpp',
  dependencies: [ferry_dep, dependency('CLI11', include_type: 'system')],
)
programs = {
  'bench': [files('bench/away.cpp', 'bench/crowd.cpp', 'bench/main.cpp', 'bench/pair.cpp'), []],
  'info': [files('info/info.cpp'), [fmt_dep, dependency('nlohmann_json', include_type: 'system')]],
  'ring': [files('ring/main.cpp', 'ring/ring.cpp'), []],
}
tools = []
foreach name, parts : programs
  tools += executable(
    'ferry-' + name,
    parts[0],
    dependencies: [ferry_dep] + parts[1],
    link_with: command_line,
    install: true,
    install_rpath: to_library,
  )
endforeach

if catch_dep.found()
  executable(
    'ferry-suite',
    files('suite/main.cpp', 'suite/one_sided.cpp', 'suite/ring.cpp', 'suite/world.cpp'),
    dependencies: [ferry_dep, catch_dep],
    override_options: ['optimization=1', 'b_lto=false'],
    install: true,
    install_rpath: to_library,
  )
endif

subdir('openmpi')
