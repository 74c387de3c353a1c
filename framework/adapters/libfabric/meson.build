libfabric_dep = dependency('libfabric', version: '>= 1.17', include_type: 'system', required: get_option('libfabric'))
has_libfabric = libfabric_dep.found() and compiler.has_header(
  'rdma/providers/fi_prov.h',
  dependencies: libfabric_dep,
  required: get_option('libfabric'),
)
summary('libfabric provider', has_libfabric ? 'yes' : 'left out: no libfabric 1.17 or later with its provider header')
# Apart from libfabric's own folder, where it would become the transport of every Open MPI job.
provider_folder = get_option('libdir') / 'ferry' / 'libfabric'
provider = []
if not has_libfabric
  subdir_done()
endif

version = meson.project_version().split('.')
provider = shared_module(
  'ferry-fi',
  'address_vector.cpp',
  'atomic.cpp',
  'completion_queue.cpp',
  'counter.cpp',
  'domain.cpp',
  'endpoint.cpp',
  'event_queue.cpp',
  'info.cpp',
  'messages.cpp',
  'peer_table.cpp',
  'provider.cpp',
  'receive.cpp',
  'rma.cpp',
  'send.cpp',
  'wait_object.cpp',
  cpp_args: [
    '-DFERRY_MAJOR_VERSION=' + version[0],
    '-DFERRY_MINOR_VERSION=' + version[1],
    '-Wno-deprecated-declarations',  # Callers of libfabric 1 still use what 2 deprecates.
  ],
  dependencies: [ferry_dep, libfabric_dep, threads_dep],
  link_args: ['-Wl,-z,defs', '-Wl,--version-script=' + meson.current_source_dir() / 'exports.map'],
  gnu_symbol_visibility: 'inlineshidden',
  install: true,
  install_dir: provider_folder,
  install_rpath: '$ORIGIN/../..',
)
