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
  'include/ferry/component.hpp',
  'include/ferry/ferry.h',
  'include/ferry/ferry.hpp',
  subdir: 'ferry',
)

entry_points = files('core/api.cpp', 'core/api_one_sided.cpp', 'core/api_survey.cpp')
framework_sources = files(
  'core/caller_structs.cpp',
  'core/component_thread.cpp',
  'core/configuration.cpp',
  'core/context.cpp',
  'core/cpu_quota.cpp',
  'core/descriptor.cpp',
  'core/dispatcher.cpp',
  'core/endpoint.cpp',
  'core/endpoint_one_sided.cpp',
  'core/endpoint_rails.cpp',
  'core/engine.cpp',
  'core/events.cpp',
  'core/exchange.cpp',
  'core/gate.cpp',
  'core/idler.cpp',
  'core/lane.cpp',
  'core/limits.cpp',
  'core/log.cpp',
  'core/mappings.cpp',
  'core/passing.cpp',
  'core/placement.cpp',
  'core/poller.cpp',
  'core/regions.cpp',
  'core/shared_memory.cpp',
  'core/stand_in.cpp',
  'core/striper.cpp',
  'core/waiter.cpp',
  'mca/components.cpp',
  'mca/open_mpi_files.cpp',
  'mca/open_mpi_names.cpp',
  'mca/parameter_file.cpp',
  'mca/parameters.cpp',
  'mca/plugins.cpp',
  'mca/settings.cpp',
  'mca/words.cpp',
  'session/access.cpp',
  'session/byte_queue.cpp',
  'session/contest.cpp',
  'session/gauge.cpp',
  'session/mover.cpp',
  'session/origin.cpp',
  'session/replay_window.cpp',
  'session/session_receive.cpp',
  'session/session_send.cpp',
  'session/target.cpp',
  'wireup/address.cpp',
  'wireup/choice.cpp',
  'wireup/diagnosis.cpp',
  'wireup/handshake.cpp',
  'wireup/interface_filters.cpp',
  'wireup/interfaces.cpp',
  'wireup/known_host.cpp',
  'wireup/listener.cpp',
  'wireup/outages.cpp',
  'wireup/race.cpp',
  'wireup/rails.cpp',
  'wireup/record.cpp',
  'wireup/routes.cpp',
  'wireup/socket.cpp',
  'wireup/survey.cpp',
  'wireup/switchboard_calls.cpp',
  'wireup/switchboard_peers.cpp',
  'wireup/switchboard_rails.cpp',
  'wireup/track.cpp',
  'wireup/wireup.cpp',
)
