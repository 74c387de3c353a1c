install_man('ferry.7', 'ferry-bench.1', 'ferry-check.1', 'ferry-info.1', 'ferry-report.1', 'ferry-ring.1')
if catch_dep.found()
  install_man('ferry-conformance.1', 'ferry-suite.1')
endif
foreach name : wrappers
  install_man(name + '.1')
endforeach
