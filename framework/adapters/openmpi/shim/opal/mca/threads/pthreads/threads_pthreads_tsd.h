/* See threads_pthreads_mutex.h. */
#pragma once

#include <pthread.h>

typedef pthread_key_t opal_tsd_key_t;

#define opal_tsd_get(key, value) (*(value) = pthread_getspecific(key), OPAL_SUCCESS)
#define opal_tsd_set(key, value) (pthread_setspecific(key, value) == 0 ? OPAL_SUCCESS : OPAL_ERROR)
