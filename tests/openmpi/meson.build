# Named as CUDA's driver, since Open MPI 4.1 loads that by name.
fake_gpu = shared_library('cuda', 'fake_gpu.cpp', soversion: 1, cpp_args: '-fno-lto')
mpi_program = {
  'cpp_args': ['-DOMPI_SKIP_MPICXX', '-O0', '-fno-lto'],
  'include_directories': all_headers,
  'dependencies': [open_mpi.as_system(), threads_dep],
}
# These reach into Open MPI, to stand in for a part of it or to watch one.
mpi_insider = mpi_program + {'dependencies': [open_mpi_internals, threads_dep]}

executable('contracts', 'contracts.cpp', kwargs: mpi_program)
executable('point_to_point', 'point_to_point.cpp', kwargs: mpi_program)
executable('devices', 'devices.cpp', link_with: fake_gpu, kwargs: mpi_insider)
executable('late_message', 'late_message.cpp', export_dynamic: true, kwargs: mpi_insider)
shared_module('other_layout', 'other_layout.cpp', name_prefix: '', kwargs: mpi_insider)
shared_module('other_release', 'other_release.cpp', name_prefix: '', gnu_symbol_visibility: 'default', kwargs: mpi_program)
shared_module('environment_spy', 'environment_spy.cpp', name_prefix: '')
if is_open_mpi_4
  shared_module('file_pmi', 'file_pmi.cpp', name_prefix: '', cpp_args: ['-O0', '-fno-lto'])
  subdir('cuda')
else
  executable('sessions', 'sessions.cpp', kwargs: mpi_program)
  executable('ulfm', 'ulfm.cpp', kwargs: mpi_insider)
endif
