progress_sources = files('loop.cpp', 'thread.cpp', 'thread_pool.cpp')
