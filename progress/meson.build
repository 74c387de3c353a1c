progress_sources = files('loop.cpp', 'thread.cpp', 'worker.cpp')
