# The programs use the public API alone, and find the library wherever the prefix is moved.
bindir_to_prefix = '.'
foreach folder : get_option('bindir').split('/')
  bindir_to_prefix = bindir_to_prefix / '..'
endforeach
to_library = '$ORIGIN' / bindir_to_prefix / get_option('libdir')

lightly_optimised = ['optimization=1', 'b_lto=false']
command_line = static_library(
  'command_line',
  'command_line.cpp',
  dependencies: [ferry_dep, dependency('CLI11', include_type: 'system')],
  override_options: lightly_optimised,
)
programs = {
  'bench': [files('bench/away.cpp', 'bench/crowd.cpp', 'bench/main.cpp', 'bench/pair.cpp', 'bench/tagged.cpp'), []],
  'info': [files('info/info.cpp'), [fmt_dep, json_dep]],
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

# Its results must travel where ferry cannot, so it is a client of the launcher as well. It waits
# for networks, and so is built for a quick build.
check_logic = static_library(
  'check_logic',
  files('check/json_report.cpp', 'check/layout.cpp', 'check/plan.cpp', 'check/text_report.cpp', 'check/verdict.cpp'),
  dependencies: [ferry_dep, fmt_dep, json_dep],
  override_options: lightly_optimised,
)
tools += executable(
  'ferry-check',
  files('check/examination.cpp', 'check/facts.cpp', 'check/main.cpp', 'check/team.cpp', 'check/terminal.cpp', 'check/trial.cpp'),
  pmix_glue_sources,
  include_directories: all_headers,
  dependencies: [dependency('dl'), ferry_dep, fmt_dep, json_dep, pmix_dep, threads_dep],
  link_with: [check_logic, command_line],
  override_options: lightly_optimised,
  install: true,
  install_rpath: to_library,
)

tools += executable(
  'ferry-report',
  files('report/entries.cpp', 'report/main.cpp', 'report/output.cpp', 'report/summary.cpp'),
  dependencies: [ferry_dep, fmt_dep, json_dep],
  link_with: command_line,
  override_options: lightly_optimised,
  install: true,
  install_rpath: to_library,
)

if catch_dep.found()
  tools += executable(
    'ferry-suite',
    files('suite/main.cpp', 'suite/one_sided.cpp', 'suite/ring.cpp', 'suite/world.cpp'),
    dependencies: [ferry_dep, catch_dep],
    override_options: lightly_optimised,
    install: true,
    install_rpath: to_library,
  )
endif

module_folder = get_option('datadir') / 'modulefiles' / 'ferry'
module_to_prefix = '.'
foreach folder : module_folder.split('/')
  module_to_prefix = module_to_prefix / '..'
endforeach
configure_file(
  input: 'modulefile.in',
  output: meson.project_version(),
  configuration: {
    'VERSION': meson.project_version(),
    'TO_PREFIX': module_to_prefix,
    'BINDIR': get_option('bindir'),
    'LIBDIR': get_option('libdir'),
    'MANDIR': get_option('mandir'),
  },
  install_dir: module_folder,
)
