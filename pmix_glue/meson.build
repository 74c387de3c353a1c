pmix_glue_sources = files('launcher.cpp', 'libpmix.cpp', 'pmix_modex.cpp')
