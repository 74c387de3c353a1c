#include "device.hpp"

#if OPAL_MAJOR_VERSION < 5 && OPAL_CUDA_SUPPORT
extern "C" {
int mca_common_cuda_stage_one_init();
void mca_common_cuda_fini();
bool opal_cuda_check_one_buf(char* buffer, opal_convertor_t* convertor);
void* opal_cuda_memcpy_sync(void* to, const void* from, std::size_t size);
}
#endif

namespace ferry::openmpi {

#if OPAL_MAJOR_VERSION >= 5

void start_device_support() noexcept {}
void stop_device_support() noexcept {}

bool is_on_device(const void* address) noexcept {
    int device = MCA_ACCELERATOR_NO_DEVICE_ID;
    std::uint64_t flags = 0;
    return opal_accelerator.check_addr(address, &device, &flags) > 0;
}

bool copy_with_device(void* to, const void* from, std::size_t size) noexcept {
    return opal_accelerator.mem_copy(MCA_ACCELERATOR_NO_DEVICE_ID, MCA_ACCELERATOR_NO_DEVICE_ID, to,
                                     from, size, MCA_ACCELERATOR_TRANSFER_UNSPEC) == OPAL_SUCCESS;
}

#elif OPAL_CUDA_SUPPORT

// It fails on a host without CUDA's driver, which then has no device memory either.
void start_device_support() noexcept {
    mca_common_cuda_stage_one_init();
}

void stop_device_support() noexcept {
    mca_common_cuda_fini();
}

bool is_on_device(const void* address) noexcept {
    return opal_cuda_check_one_buf(static_cast<char*>(const_cast<void*>(address)), nullptr);
}

bool copy_with_device(void* to, const void* from, std::size_t size) noexcept {
    return opal_cuda_memcpy_sync(to, from, size) != nullptr;
}

#else

void start_device_support() noexcept {}
void stop_device_support() noexcept {}

bool is_on_device(const void* /*address*/) noexcept {
    return false;
}

bool copy_with_device(void* /*to*/, const void* /*from*/, std::size_t /*size*/) noexcept {
    return false;
}

#endif

}  // namespace ferry::openmpi
