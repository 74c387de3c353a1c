# A component sees the public headers and nothing else of ferry.
components = {
  'self': files('self/self.cpp'),
  'sm': files(
    'sm/channel.cpp',
    'sm/doorbell.cpp',
    'sm/note_lane.cpp',
    'sm/peer_memory.cpp',
    'sm/sm.cpp',
  ),
  'tcp': files('tcp/tcp.cpp'),
}

plugins = []
foreach name, sources : components
  plugins += shared_module(
    'ferry_btl_' + name,
    sources,
    name_prefix: '',
    dependencies: ferry_dep,
    gnu_symbol_visibility: 'inlineshidden',
    install: true,
    install_dir: get_option('libdir') / 'ferry',
    install_rpath: '$ORIGIN/..',
  )
endforeach
