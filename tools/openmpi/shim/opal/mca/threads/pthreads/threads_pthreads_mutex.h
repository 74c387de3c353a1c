/* Open MPI 5's btl.h includes the three headers of this folder, which it does not install. They
 * only have to give its structures the layout that they have in its library. */
#pragma once

#include <pthread.h>

typedef pthread_mutex_t opal_thread_internal_mutex_t;
typedef pthread_cond_t opal_thread_internal_cond_t;

#define opal_thread_internal_mutex_lock(mutex) ((void)pthread_mutex_lock(mutex))
#define opal_thread_internal_mutex_unlock(mutex) ((void)pthread_mutex_unlock(mutex))
#define opal_thread_internal_mutex_trylock(mutex) (pthread_mutex_trylock(mutex) != 0)
