# The BTL for conda-forge's Open MPI 4.1, which has CUDA and its own PMIx, but no internal headers.
# The tests preload the libraries that it would be linked with.
shared_module(
  'mca_btl_ferry',
  btl_sources,
  name_prefix: '',
  c_args: ['-include', meson.current_source_dir() / 'with_cuda.h'],
  cpp_args: ['-include', meson.current_source_dir() / 'with_cuda.h', '-O0', '-fno-lto'],
  dependencies: btl_dep,
  link_args: btl_link_args,
  gnu_symbol_visibility: 'inlineshidden',
)
