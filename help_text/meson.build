catalogue_text = ''
foreach catalogue : ['settings.txt', 'start.txt', 'peers.txt']
  catalogue_text += import('fs').read(catalogue)
endforeach
configure_file(
  input: 'catalogues.hpp.in',
  output: 'catalogues.hpp',
  configuration: {'TEXT': catalogue_text},
)

help_text_sources = files('help.cpp')
