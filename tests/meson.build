if has_open_mpi and wants_tests.allowed()
  executable(
    'mpi_checks',
    'launcher/mpi_checks.cpp',
    cpp_args: ['-DOMPI_SKIP_MPICXX', '-fno-lto'],
    include_directories: all_headers,
    dependencies: [open_mpi.as_system(), threads_dep],
  )
  executable(
    'packets',
    'rdma/packets.cpp',
    cpp_args: ['-DOMPI_SKIP_MPICXX', '-fno-lto'],
    dependencies: open_mpi.as_system(),
  )
  executable(
    'mpi_bench',
    '../tools/scripts/compare/mpi_bench.cpp',
    cpp_args: ['-DOMPI_SKIP_MPICXX', '-O1', '-fno-lto'],
    dependencies: open_mpi.as_system(),
  )
  shared_module('other_version', 'launcher/other_version.cpp', name_prefix: '')
  subdir('openmpi')
endif

if get_option('fuzz') or catch_dep.found()
  subdir('fuzz')
endif
if not catch_dep.found()
  subdir_done()
endif

# Tests spend their time in ferry, so optimising them would only slow the build.
quick = {'cpp_args': ['-O0', '-fno-lto'], 'include_directories': all_headers}
support = static_library(
  'support',
  'support/job.cpp',
  'support/main.cpp',
  dependencies: [catch_dep, threads_dep],
  kwargs: quick,
)

suites = {
  'conformance': {
    'sources': files(
      'conformance/fixture.cpp',
      'conformance/lifetime_test.cpp',
      'conformance/messages_test.cpp',
      'conformance/one_sided_test.cpp',
      'conformance/tagged_test.cpp',
      'conformance/threads_test.cpp',
      'conformance/waiting_test.cpp',
    ),
    'inner': [],
  },
  'faults': {
    'sources': files(
      'faults/attach_test.cpp',
      'faults/event_log_test.cpp',
      'faults/full_node_test.cpp',
      'faults/handshake_test.cpp',
      'faults/local_errors_test.cpp',
      'faults/matching_model_test.cpp',
      'faults/modex_test.cpp',
      'faults/no_modex_test.cpp',
      'faults/peer_ends_test.cpp',
      'faults/relay.cpp',
      'faults/resets_test.cpp',
      'faults/sandbox_test.cpp',
      'faults/strangers_test.cpp',
      'faults/survey_test.cpp',
      'faults/zero_copy_test.cpp',
    ),
    'inner': [internals],
  },
  'unit': {
    'sources': files(
      'unit/abi_test.cpp',
      'unit/batch_policy_test.cpp',
      'unit/block_pool_test.cpp',
      'unit/bounded_queue_test.cpp',
      'unit/many_peers_test.cpp',
      'unit/protocol_tuner_test.cpp',
      'unit/rail_policy_test.cpp',
      'unit/cpu_quota_test.cpp',
      'unit/diagnosis_test.cpp',
      'unit/duplex_test.cpp',
      'unit/event_limiter_test.cpp',
      'unit/rate_estimator_test.cpp',
      'unit/lane_test.cpp',
      'unit/mailbox_test.cpp',
      'unit/open_mpi_settings_test.cpp',
      'unit/placement_test.cpp',
      'unit/dialer_test.cpp',
      'unit/rails_test.cpp',
      'unit/routes_test.cpp',
      'unit/settings_test.cpp',
      'unit/simulation.cpp',
      'unit/simulation_test.cpp',
      'unit/reply_spin_test.cpp',
    ) + (verbs_dep.found() ? files('unit/gids_test.cpp', 'unit/pairing_test.cpp') + pairing_sources : []),
    'inner': [internals],
  },
}
if has_libfabric
  suites += {
    'provider': {
      'sources': files(
        'provider/fixture.cpp',
        'provider/info_test.cpp',
        'provider/messages_test.cpp',
        'provider/one_sided_test.cpp',
        'provider/waiting_test.cpp',
      ),
      'inner': [],
    },
  }
endif
echo_peer = executable('echo_peer', 'faults/echo_peer.cpp', dependencies: ferry_dep, kwargs: quick)
test_programs = {}
foreach name, suite : suites
  program = executable(
    name == 'conformance' ? 'ferry-conformance' : name + '_test',
    suite['sources'],
    install: name == 'conformance',  # For the authors of components.
    install_rpath: to_library,
    link_with: [support, libferry] + suite['inner'],
    dependencies: [catch_dep, fmt_dep, hwloc_dep, json_dep, threads_dep, name == 'provider' ? libfabric_dep : []],
    export_dynamic: true,
    kwargs: quick,
  )
  test(name, program, depends: [plugins, plugin_folder, provider, echo_peer], timeout: 900)
  test_programs += {name: program}
endforeach
if verbs_dep.found()
  executable(
    'rdma_faults',
    'rdma/adapters.cpp',
    'rdma/faults.cpp',
    'rdma/ports.cpp',
    'rdma/refusals.cpp',
    'rdma/registrations.cpp',
    'rdma/shim.cpp',
    'rdma/shim_ports.cpp',
    link_with: [support, libferry],
    dependencies: [catch_dep, verbs_dep, threads_dep],
    export_dynamic: true,
    kwargs: quick,
  )
  shared_module('count_registrations', 'rdma/count_registrations.cpp', name_prefix: '', dependencies: verbs_dep)
endif
threaded = [test_programs['conformance'], test_programs['faults'], plugins, plugin_folder, echo_peer]
threaded += [test_programs.get('provider', []), provider]
alias_target('tsan-tests', threaded)
alias_target('asan-tests', threaded, test_programs['unit'])

foreach name, flags : {'odd': [], 'future': ['-DOTHER_VERSION'], 'hollow': ['-DWITHOUT_ENTRY']}
  shared_module(
    'ferry_btl_' + name,
    'launcher/odd_plugin.cpp',
    name_prefix: '',
    cpp_args: flags,
    dependencies: ferry_dep,
  )
endforeach
# Only so that the linter sees it. The tests build it as its readers would.
static_library('marked', '../docs/examples/marked/marked.cpp', dependencies: ferry_dep, build_by_default: false)
foreach name : ['breakpoint', 'storm', 'traffic', 'transfers']
  executable(
    name,
    'cluster' / name + '.cpp',
    cpp_args: ['-O1', '-fno-lto'],
    include_directories: all_headers,
    dependencies: [ferry_dep, threads_dep],
  )
endforeach
shared_module('ferry_btl_unwired', 'cluster/unwired_plugin.cpp', name_prefix: '', dependencies: ferry_dep)
shared_module(
  'held_lookups',
  'cluster/held_lookups.cpp',
  name_prefix: '',
  dependencies: [pmix_dep, threads_dep],
)
shared_module('null_topology', 'launcher/null_topology.cpp', name_prefix: '', dependencies: pmix_dep)
executable('costs', 'launcher/costs.cpp', link_with: [support, libferry], dependencies: threads_dep, kwargs: quick)
executable('without_attach', 'launcher/without_attach.cpp')
executable('spoiler', 'launcher/spoiler.cpp', dependencies: ferry_dep, kwargs: quick)
