# A component sees the public headers and nothing else of ferry.
components = {
  'self': files('self/self.cpp'),
  'sm': files(
    'sm/channel.cpp',
    'sm/channel_poller.cpp',
    'sm/doorbell.cpp',
    'sm/cma_queue.cpp',
    'sm/rma_ring.cpp',
    'sm/peer_memory.cpp',
    'sm/sm.cpp',
  ),
  'tcp': files('tcp/splicer.cpp', 'tcp/tcp.cpp'),
}
extra_deps = {}
verbs_dep = dependency('libibverbs', version: '>= 1.14', include_type: 'system', required: get_option('openib'))
summary('openib component', verbs_dep.found() ? 'built' : 'left out: no libibverbs')
pairing_sources = files('openib/gids.cpp', 'openib/pairing.cpp')
if verbs_dep.found()
  components += {
    'openib': pairing_sources + files(
      'openib/buffers.cpp',
      'openib/connection.cpp',
      'openib/data_path.cpp',
      'openib/device.cpp',
      'openib/devices.cpp',
      'openib/errors.cpp',
      'openib/joint.cpp',
      'openib/openib.cpp',
      'openib/ports.cpp',
      'openib/queue_pair.cpp',
      'openib/registration_cache.cpp',
      'openib/registrations.cpp',
    ),
  }
  extra_deps += {'openib': [verbs_dep, fmt_dep, threads_dep]}
endif

plugins = []
foreach name, sources : components
  plugins += shared_module(
    'ferry_btl_' + name,
    sources,
    name_prefix: '',
    dependencies: [ferry_dep, extra_deps.get(name, [])],
    link_args: ['-Wl,--version-script=' + meson.current_source_dir() / 'exports.map'],
    gnu_symbol_visibility: 'inlineshidden',
    install: true,
    install_dir: get_option('libdir') / 'ferry',
    install_rpath: '$ORIGIN/..',
  )
endforeach
