project(
  'ferry',
  'c',
  'cpp',
  version: '0.1.0',
  license: 'BSD-3-Clause',
  meson_version: '>= 1.0',
  default_options: [
    'cpp_std=c++20',
    'c_std=c11',
    'buildtype=release',
    'b_lto=true',
    'warning_level=3',
    'pkgconfig.relocatable=true',
  ],
)

compiler = meson.get_compiler('cpp')
add_project_arguments(
  compiler.get_supported_arguments(
    '-Wconversion',
    '-Wshadow=local',
    '-Wno-missing-field-initializers',
    # ThreadSanitizer does not model fences. Ferry's only ones guard against a missed wake-up.
    '-Wno-tsan',
    '-fno-plt',
    # A wide load of fields that were stored one by one waits for every earlier store, and the last
    # message's store to a ring is still waiting for its cache line.
    '-fno-tree-slp-vectorize',
    '-mprfchw',
  ),
  language: 'cpp',
)

fmt_dep = dependency('fmt', include_type: 'system')
json_dep = dependency('nlohmann_json', include_type: 'system')
hwloc_dep = dependency('hwloc', version: '>= 2.1', include_type: 'system')
wants_tests = get_option('tests').disable_auto_if(meson.is_subproject())
catch_dep = dependency('catch2', include_type: 'system', required: wants_tests)
# Loaded at run time. The linker drops the library from these flags, and keeps its search path.
pmix_dep = dependency('pmix', version: '>= 4.2', include_type: 'system')
threads_dep = dependency('threads')
library_deps = [
  hwloc_dep,
  dependency('libevent_core', include_type: 'system'),
  dependency('libsodium', include_type: 'system'),
  pmix_dep,
  dependency('dl'),
  fmt_dep,
  json_dep,
  threads_dep,
]
public_headers = include_directories('framework/include')
all_headers = [include_directories('.'), public_headers]

subdir('help_text')
subdir('pmix_glue')
subdir('progress')
subdir('framework')

# The tests of inner parts link this. It has no entry points, so their contexts are the library's.
internals = static_library(
  'ferry_internals',
  help_text_sources + pmix_glue_sources + progress_sources + framework_sources,
  include_directories: all_headers,
  dependencies: library_deps,
  gnu_symbol_visibility: 'inlineshidden',
)
exports = meson.current_source_dir() / 'framework/exports.map'
libferry = shared_library(
  'ferry',
  entry_points,
  include_directories: all_headers,
  gnu_symbol_visibility: 'inlineshidden',
  link_whole: internals,
  dependencies: library_deps,
  # Never unloaded: PMIx may answer a lookup, and fork runs a handler, long after a context closes.
  link_args: ['-Wl,--version-script=' + exports, '-Wl,-z,nodelete'],
  link_depends: exports,
  version: meson.project_version(),
  install: true,
)
ferry_dep = declare_dependency(link_with: libferry, include_directories: public_headers)
import('pkgconfig').generate(
  name: 'ferry',
  description: 'A byte transfer layer for MPI runtimes',
  libraries: ['-L${libdir}', '-lferry'],
  variables: {'plugindir': '${libdir}/ferry'},
)

subdir('components')
# The library looks for plugins in the folder `ferry` beside itself, in a build tree too.
plugin_folder = custom_target(
  'plugin-folder',
  output: 'ferry',
  command: ['ln', '-sfnT', 'components', '@OUTPUT@'],
  depends: plugins,
  build_by_default: true,
)
meson.override_dependency('ferry', declare_dependency(dependencies: ferry_dep, sources: plugin_folder))

subdir('tools')
subdir('framework/adapters/libfabric')
subdir('framework/adapters/openmpi')
subdir('framework/adapters/wrappers')
alias_target('product', tools, plugins, plugin_folder, provider, open_mpi_plugins)
subdir('tests')
subdir('docs/man')
install_data('LICENSE', install_dir: get_option('datadir') / 'doc/ferry')
