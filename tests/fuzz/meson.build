# Without libFuzzer the targets are only compiled, which keeps them in step with the code. Each
# has a flag of its own, so that the linter does not take them for one program.
fuzzers = []
foreach name : ['frames', 'hello', 'parameter_file', 'record', 'tagged']
  fuzzers += build_target(
    name + '_fuzz',
    name + '_fuzz.cpp',
    target_type: get_option('fuzz') ? 'executable' : 'static_library',
    cpp_args: get_option('fuzz') ? [] : ['-O0', '-fno-lto', '-DTARGET_' + name],
    link_args: ['-fsanitize=fuzzer'],
    link_with: get_option('fuzz') ? [internals, libferry] : [],
    include_directories: all_headers,
    dependencies: library_deps,
  )
endforeach
alias_target('fuzzers', fuzzers)
