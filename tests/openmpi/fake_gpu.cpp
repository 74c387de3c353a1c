#include "fake_gpu.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <utility>

namespace fake_gpu {
namespace {

constexpr std::size_t capacity = std::size_t{1} << 30;

struct Memory {
    Memory() {
        const int file = memfd_create("fake-gpu", 0);
        if (ftruncate(file, capacity) != 0) std::abort();
        device = static_cast<std::byte*>(mmap(nullptr, capacity, PROT_NONE, MAP_SHARED, file, 0));
        host = static_cast<std::byte*>(
            mmap(nullptr, capacity, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0));
        close(file);
    }

    std::byte* device;
    std::byte* host;
    std::size_t used = 0;
    std::atomic<std::size_t> copied = 0;
} memory;

void* reachable(const void* address) {
    if (!holds(address)) return const_cast<void*>(address);
    return memory.host + (static_cast<const std::byte*>(address) - memory.device);
}

}  // namespace

Buffer allocate(std::size_t size) {
    const std::size_t offset = std::exchange(memory.used, memory.used + (size / 64 + 1) * 64);
    return {memory.device + offset, {memory.host + offset, size}};
}

bool holds(const void* address) {
    return std::uintptr_t(address) - std::uintptr_t(memory.device) < capacity;
}

void copy(void* to, const void* from, std::size_t size) {
    if (holds(to) || holds(from)) memory.copied += size;
    std::memmove(reachable(to), reachable(from), size);
}

std::size_t copied() {
    return memory.copied;
}

}  // namespace fake_gpu

// Each returns CUDA_SUCCESS. Copies finish at once, so streams and events have nothing to do.
extern "C" {

int cuPointerGetAttributes(unsigned count, const int* attributes, void** values, void* address) {
    constexpr int memory_type = 2;
    for (unsigned i = 0; i < count; ++i) {
        if (attributes[i] == memory_type)
            *static_cast<int*>(values[i]) = fake_gpu::holds(address) ? 2 : 0;
    }
    return 0;
}

int cuCtxGetCurrent(void** context) {
    *context = &fake_gpu::memory;
    return 0;
}

int cuMemcpy(void* to, const void* from, std::size_t size) {
    fake_gpu::copy(to, from, size);
    return 0;
}

int cuMemcpyAsync(void* to, const void* from, std::size_t size, void* /*stream*/) {
    return cuMemcpy(to, from, size);
}

#define SUCCEEDS(name) \
    int name() {       \
        return 0;      \
    }
SUCCEEDS(cuCtxGetDevice)
SUCCEEDS(cuCtxSetCurrent)
SUCCEEDS(cuDeviceCanAccessPeer)
SUCCEEDS(cuDeviceGet)
SUCCEEDS(cuEventCreate)
SUCCEEDS(cuEventDestroy)
SUCCEEDS(cuEventQuery)
SUCCEEDS(cuEventRecord)
SUCCEEDS(cuEventSynchronize)
SUCCEEDS(cuMemGetAddressRange)
SUCCEEDS(cuMemHostRegister)
SUCCEEDS(cuMemHostUnregister)
SUCCEEDS(cuPointerSetAttribute)
SUCCEEDS(cuStreamCreate)
SUCCEEDS(cuStreamDestroy)
SUCCEEDS(cuStreamSynchronize)
SUCCEEDS(cuStreamWaitEvent)

// Open MPI looks these up, but has no reason to call them here.
#define ABORTS(name)  \
    int name() {      \
        std::abort(); \
    }
ABORTS(cuIpcCloseMemHandle)
ABORTS(cuIpcGetEventHandle)
ABORTS(cuIpcGetMemHandle)
ABORTS(cuIpcOpenEventHandle)
ABORTS(cuIpcOpenMemHandle)
ABORTS(cuMemAlloc)
ABORTS(cuMemFree)
ABORTS(cuPointerGetAttribute)

// cuda.h gives some functions a second version.
#define ALSO_V2(name) [[gnu::alias(#name)]] int name##_v2();
ALSO_V2(cuEventDestroy)
ALSO_V2(cuIpcOpenMemHandle)
ALSO_V2(cuMemAlloc)
ALSO_V2(cuMemFree)
ALSO_V2(cuMemGetAddressRange)
ALSO_V2(cuMemHostRegister)
ALSO_V2(cuStreamDestroy)
}
