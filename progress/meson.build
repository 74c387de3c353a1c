progress_sources = files('loop.cpp', 'thread.cpp', 'task_thread.cpp')
