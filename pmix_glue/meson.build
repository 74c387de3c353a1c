pmix_glue_sources = files('libpmix.cpp', 'pmix_modex.cpp')
