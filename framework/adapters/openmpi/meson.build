open_mpi = dependency('ompi', version: ['>= 4.1', '< 6'], required: get_option('openmpi'))
ompi_info = find_program('ompi_info', required: get_option('openmpi'))
has_open_mpi = open_mpi.found() and ompi_info.found()
open_mpi_source = get_option('openmpi_source')
if open_mpi_source != ''
  assert(has_open_mpi, 'openmpi_source is given, but no Open MPI 4.1 or 5.0 is installed')
  opal_config = open_mpi_source / 'opal/include/opal_config.h'
  assert(import('fs').is_file(opal_config), f'@opal_config@ is missing: run ./configure in that tree')
  release = run_command('sed', '-nE', 's/^#define OPAL_(MAJOR|MINOR|RELEASE)_VERSION //p', opal_config, check: true)
  release = '.'.join(release.stdout().split())
  assert(release == open_mpi.version(), f'openmpi_source is Open MPI @release@, and the installed one is ' + open_mpi.version())
  # The tree's own flags name the headers of the libraries that it bundles.
  flags = run_command(
    'make', '-sC', open_mpi_source, '-o', 'Makefile',
    '--eval=ferry: ; @printf "%s\\n" $(abspath $(patsubst -I%,%,$(filter -I%,$(CPPFLAGS))))', 'ferry',
    check: true,
  )
  opal_headers = [open_mpi_source, open_mpi_source / 'opal/include', open_mpi_source / 'ompi/include']
  opal_headers += flags.stdout().strip().split('\n')
elif has_open_mpi
  opal_headers = [open_mpi.get_variable('includedir') / 'openmpi']
  has_open_mpi = import('fs').is_file(opal_headers[0] / 'opal/mca/btl/btl.h')
endif
summary(
  'Open MPI plugin',
  has_open_mpi ? 'for ' + open_mpi.version() : 'left out: no Open MPI 4.1 or 5.0 with its internal headers',
)
open_mpi_plugins = []
if not has_open_mpi
  assert(not get_option('openmpi').enabled(), 'Open MPI is installed without its internal headers: see openmpi_source')
  subdir_done()
endif

# Apart from Open MPI's own folders, so that a plain mpirun does not find it; and apart for each
# major version, since they cannot load each other's.
open_mpi_folder = get_option('libdir') / 'ferry' / 'openmpi' + open_mpi.version().split('.')[0]
is_open_mpi_4 = open_mpi.version().version_compare('< 5')
open_mpi_libdir = open_mpi.get_variable('libdir')
btl_sources = files(
  'compatibility.cpp',
  'component.cpp',
  'device.cpp',
  'failures.cpp',
  'memory_hooks.cpp',
  'messages.cpp',
  'module.cpp',
  'ob1_receive.c',
  'one_sided.cpp',
  'selection.cpp',
  'staging.cpp',
  'teardown.cpp',
  'variables.cpp',
) + (is_open_mpi_4 ? files('opal_modex.cpp') : [])
# The shim has the headers that an installation lacks, so it comes last.
opal_flags = ['-Wno-pedantic', '-idirafter' + meson.current_source_dir() / 'shim']
foreach folder : opal_headers
  opal_flags += folder in ['', '/usr/include'] ? [] : '-isystem' + folder
endforeach
open_mpi_internals = declare_dependency(
  compile_args: opal_flags,
  dependencies: [
    open_mpi.as_system(),
    compiler.find_library('open-pal', dirs: open_mpi_libdir),
    pmix_dep.partial_dependency(compile_args: true),
  ],
)
btl_dep = declare_dependency(dependencies: [open_mpi_internals, ferry_dep, threads_dep])
btl_link_args = ['-Wl,--version-script=' + meson.current_source_dir() / 'exports.map']
if is_open_mpi_4
  btl_link_args += '-Wl,-z,nodelete'  # PMIx can answer a lookup after the BTL has been closed.
endif
# Only an Open MPI 4.1 with CUDA has it, and nothing has loaded it before the BTLs.
common_cuda = compiler.find_library('mca_common_cuda', dirs: open_mpi_libdir, required: false)
open_mpi_plugins += shared_module(
  'mca_btl_ferry',
  btl_sources,
  name_prefix: '',
  dependencies: [btl_dep, common_cuda],
  link_args: btl_link_args + '-Wl,-z,defs',
  gnu_symbol_visibility: 'inlineshidden',
  install: true,
  install_dir: open_mpi_folder,
  install_rpath: '$ORIGIN/../..' + (common_cuda.found() ? ':' + open_mpi_libdir : ''),
)

pml_sources = files(
  'device.cpp',
  'failures.cpp',
  'pml/communicator.cpp',
  'pml/component.cpp',
  'pml/receive.cpp',
  'pml/request.cpp',
  'pml/send.cpp',
)
# Open MPI's free lists are inline, and use a 16-byte compare-and-swap.
pml_dep = declare_dependency(
  compile_args: compiler.get_supported_arguments('-mcx16'),
  dependencies: [btl_dep, compiler.find_library('atomic', required: false)],
)
open_mpi_plugins += shared_module(
  'mca_pml_ferry',
  pml_sources,
  name_prefix: '',
  dependencies: [pml_dep, common_cuda],
  link_args: ['-Wl,-z,defs', '-Wl,--version-script=' + meson.current_source_dir() / 'exports.map'],
  gnu_symbol_visibility: 'inlineshidden',
  install: true,
  install_dir: open_mpi_folder,
  install_rpath: '$ORIGIN/../..' + (common_cuda.found() ? ':' + open_mpi_libdir : ''),
)

# Says when something is used in place of ferry, so it has to load where the BTL does not.
open_mpi_plugins += shared_module(
  'mca_hook_ferry',
  files('hook.cpp'),
  name_prefix: '',
  dependencies: open_mpi_internals,
  link_args: ['-Wl,-z,defs', '-Wl,--version-script=' + meson.current_source_dir() / 'exports.map'],
  install: true,
  install_dir: open_mpi_folder,
)
