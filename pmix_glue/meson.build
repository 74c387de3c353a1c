pmix_glue_sources = files('launcher.cpp', 'pmix_modex.cpp')
