// GPU memory, through Open MPI's own support for it: the accelerator framework in 5.0, and
// common/cuda in 4.1. Neither the CPU nor ferry may touch such memory. Any thread.
#pragma once

#include "opal.hpp"

namespace ferry::openmpi {

/// Open MPI 4.1 recognises device memory only once a component has started its CUDA support.
void start_device_support() noexcept;
void stop_device_support() noexcept;

bool is_on_device(const void* address) noexcept;

/// Between host and device memory, in either direction. Returns whether it worked.
bool copy_with_device(void* to, const void* from, std::size_t size) noexcept;

/// Whether only the convertor can read its data, since that is scattered or on a device.
inline bool needs_packing(const opal_convertor_t* convertor) noexcept {
#if OPAL_MAJOR_VERSION >= 5
    if (opal_convertor_on_device(convertor) != 0) return true;
#endif
    return opal_convertor_need_buffers(convertor) != 0;
}

}  // namespace ferry::openmpi
