project('marked', 'cpp', default_options: ['cpp_std=c++20', 'buildtype=release', 'warning_level=3'])

ferry = dependency('ferry')
shared_module(
  'ferry_btl_marked',  # The file's name is the component's.
  'marked.cpp',
  name_prefix: '',
  dependencies: ferry,
  gnu_symbol_visibility: 'inlineshidden',
  install: true,
  install_dir: ferry.get_variable('plugindir'),
)
