/* Open MPI 5's btl.h includes the three headers of this folder, which it does not install. They
 * only have to give its structures the layout that they have in its library. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

typedef pthread_mutex_t opal_thread_internal_mutex_t;
typedef pthread_cond_t opal_thread_internal_cond_t;

#define opal_thread_internal_mutex_lock(mutex) ((void)pthread_mutex_lock(mutex))
#define opal_thread_internal_mutex_unlock(mutex) ((void)pthread_mutex_unlock(mutex))
#define opal_thread_internal_mutex_trylock(mutex) (pthread_mutex_trylock(mutex) != 0)

/* Inline functions of ompi/request/request.h name these. The plugin calls none of them. */
int opal_thread_internal_mutex_init(opal_thread_internal_mutex_t* mutex, bool recursive);
void opal_thread_internal_mutex_destroy(opal_thread_internal_mutex_t* mutex);
int opal_thread_internal_cond_init(opal_thread_internal_cond_t* condition);
void opal_thread_internal_cond_signal(opal_thread_internal_cond_t* condition);
void opal_thread_internal_cond_destroy(opal_thread_internal_cond_t* condition);
