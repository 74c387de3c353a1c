# Ferry reads Open MPI's parameter files. Without an ompi_info, they are taken to be where Debian's are.
config = {
  'VERSION': meson.project_version(),
  'SYSCONFDIR': get_option('prefix') / get_option('sysconfdir'),
}
ompi_info = find_program('ompi_info', required: get_option('openmpi').enabled())
foreach name, folder : {'sysconfdir': '/etc/openmpi', 'pkgdatadir': '/usr/share/openmpi'}
  if ompi_info.found()
    folder = run_command(ompi_info, '--path', name, '--parsable', check: true).stdout().strip().split(':')[-1]
  endif
  config += {'OPEN_MPI_' + name: folder}
endforeach
configure_file(input: 'config.hpp.in', output: 'config.hpp', configuration: config)

install_headers(
  'include/ferry/bounded_queue.hpp',
  'include/ferry/component.hpp',
  'include/ferry/ferry.h',
  'include/ferry/ferry.hpp',
  'include/ferry/thread_pool.hpp',
  subdir: 'ferry',
)

entry_points = files('api/api.cpp', 'api/api_one_sided.cpp')
framework_sources = files(
  'api/caller_structs.cpp',
  'api/configuration.cpp',
  'api/context.cpp',
  'base/cpu_quota.cpp',
  'base/descriptor.cpp',
  'base/fd_passing.cpp',
  'base/host_flag.cpp',
  'base/log.cpp',
  'base/placement.cpp',
  'base/shared_memory.cpp',
  'base/strings.cpp',
  'mca/components.cpp',
  'mca/open_mpi_files.cpp',
  'mca/open_mpi_names.cpp',
  'mca/parameter_file.cpp',
  'mca/parameters.cpp',
  'mca/plugins.cpp',
  'mca/sources.cpp',
  'net/address.cpp',
  'net/interface_filters.cpp',
  'net/interfaces.cpp',
  'net/known_host.cpp',
  'net/listener.cpp',
  'net/rails.cpp',
  'net/modex_record.cpp',
  'net/routes.cpp',
  'net/socket.cpp',
  'poll/biased_lock.cpp',
  'poll/dispatcher.cpp',
  'poll/poller.cpp',
  'rma/access.cpp',
  'rma/mappings.cpp',
  'rma/origin.cpp',
  'rma/paths/lane.cpp',
  'rma/paths/rail_policy.cpp',
  'rma/paths/rate_estimator.cpp',
  'rma/paths/rdma_path.cpp',
  'rma/paths/striper.cpp',
  'rma/protocol_tuner.cpp',
  'rma/regions.cpp',
  'rma/rma_endpoint.cpp',
  'rma/target.cpp',
  'session/byte_queue.cpp',
  'session/replay_window.cpp',
  'session/session_receive.cpp',
  'session/session_send.cpp',
  'wireup/cm_driver.cpp',
  'wireup/connection_manager_handshake.cpp',
  'wireup/connection_manager_peers.cpp',
  'wireup/dialer.cpp',
  'wireup/explain/choice.cpp',
  'wireup/explain/diagnosis.cpp',
  'wireup/explain/outages.cpp',
  'wireup/handshake.cpp',
  'wireup/modex_client.cpp',
  'wireup/rail_monitor.cpp',
  'wireup/rail_state.cpp',
  'wireup/survey.cpp',
  'worker/async_progress.cpp',
  'worker/endpoint.cpp',
  'worker/peer_session.cpp',
  'worker/waiter.cpp',
  'worker/worker.cpp',
  'worker/yield_policy.cpp',
)
