wrapper_values = {
  'VERSION': meson.project_version(),
  'LOADER': run_command('ldd', '/bin/sh', check: true).stdout().split()[-2],
  'PROVIDERS': bindir_to_prefix / provider_folder,
  'OPEN_MPI': has_open_mpi ? open_mpi.version() : 'none',
  'HOOKS': has_open_mpi and is_open_mpi_4 ? 'ferry' : 'ferry,comm_method',
  'PLUGINS': has_open_mpi ? bindir_to_prefix / open_mpi_folder : '',
  'PMIX_PATH': pmix_dep.get_variable('libdir') / 'pmix',
}
wrappers = (has_open_mpi or has_libfabric ? ['ferry-openmpi'] : []) + (has_libfabric ? ['ferry-mpich'] : [])
foreach name : wrappers
  # Each wrapper is one file, so that a copy of it can still say what it lacks.
  whole = configure_file(
    input: [name + '.in', 'common.sh'],
    output: name + '.in',
    command: ['sed', '-e', '/^# shellcheck source=/d', '-e', '/^\\. .*common.sh$/{r @INPUT1@', '-e', 'd}', '@INPUT0@'],
    capture: true,
  )
  configure_file(
    input: whole,
    output: name,
    configuration: wrapper_values,
    install_dir: get_option('bindir'),
    install_mode: 'rwxr-xr-x',
  )
endforeach
