open_mpi = dependency('ompi', version: ['>= 4.1', '< 6'], required: get_option('openmpi'))
ompi_info = find_program('ompi_info', required: get_option('openmpi'))
has_open_mpi = open_mpi.found() and ompi_info.found()
if has_open_mpi
  opal_headers = open_mpi.get_variable('includedir') / 'openmpi'
  has_open_mpi = import('fs').is_file(opal_headers / 'opal/mca/btl/btl.h')
endif
summary(
  'Open MPI plugin',
  has_open_mpi ? 'for ' + open_mpi.version() : 'left out: no Open MPI 4.1 or 5.0 with its internal headers',
)
if not has_open_mpi
  assert(not get_option('openmpi').enabled(), 'Open MPI is installed without its internal headers')
  subdir_done()
endif

# Apart from Open MPI's own folders, so that a plain mpirun does not find it; and apart for each
# major version, since they cannot load each other's.
open_mpi_folder = get_option('libdir') / 'ferry' / 'openmpi' + open_mpi.version().split('.')[0]
shared_module(
  'mca_btl_ferry',
  files('component.cpp', 'messages.cpp', 'module.cpp', 'one_sided.cpp', 'selection.cpp', 'variables.cpp'),
  name_prefix: '',
  include_directories: include_directories('shim', is_system: true),
  cpp_args: ['-isystem', opal_headers, '-Wno-pedantic'],
  dependencies: [
    ferry_dep,
    open_mpi.partial_dependency(compile_args: true).as_system(),
    compiler.find_library('open-pal', dirs: open_mpi.get_variable('libdir')),
    pmix_dep.partial_dependency(compile_args: true),
    threads_dep,
  ],
  link_args: ['-Wl,-z,defs', '-Wl,--version-script=' + meson.current_source_dir() / 'exports.map'],
  gnu_symbol_visibility: 'inlineshidden',
  install: true,
  install_dir: open_mpi_folder,
  install_rpath: '$ORIGIN/../..',
)

# Says when something is used in place of ferry, so it has to load where the BTL does not.
shared_module(
  'mca_hook_ferry',
  files('hook.cpp'),
  name_prefix: '',
  include_directories: include_directories('shim', is_system: true),
  cpp_args: ['-isystem', opal_headers, '-Wno-pedantic', '-DOMPI_SKIP_MPICXX'],
  dependencies: [
    open_mpi.partial_dependency(compile_args: true).as_system(),
    compiler.find_library('mpi', dirs: open_mpi.get_variable('libdir')),
    compiler.find_library('open-pal', dirs: open_mpi.get_variable('libdir')),
    pmix_dep.partial_dependency(compile_args: true),
  ],
  link_args: ['-Wl,-z,defs', '-Wl,--version-script=' + meson.current_source_dir() / 'exports.map'],
  install: true,
  install_dir: open_mpi_folder,
)

is_open_mpi_5 = open_mpi.version().version_compare('>= 5')
configure_file(
  input: 'ferry-openmpi.in',
  output: 'ferry-openmpi',
  configuration: {
    'VERSION': meson.project_version(),
    'OPEN_MPI': open_mpi.version(),
    'OPAL_SONAME': is_open_mpi_5 ? 'libopen-pal.so.80' : 'libopen-pal.so.40',
    'HOOKS': is_open_mpi_5 ? 'ferry,comm_method' : 'ferry',
    'PLUGINS': bindir_to_prefix / open_mpi_folder,
    'PMIX_PATH': pmix_dep.get_variable('libdir') / 'pmix',
  },
  install_dir: get_option('bindir'),
  install_mode: 'rwxr-xr-x',
)
