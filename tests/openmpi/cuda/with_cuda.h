/* Makes the headers of an Open MPI 4.1 without CUDA into those of one with it. */
#include <opal_config.h>

#undef OPAL_CUDA_SUPPORT
#undef OPAL_CUDA_GDR_SUPPORT
#define OPAL_CUDA_SUPPORT 1
#define OPAL_CUDA_GDR_SUPPORT 1
