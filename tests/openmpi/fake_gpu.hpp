// A GPU without a GPU: memory that is mapped twice, and that faults at the address which MPI is
// given. Only copy() can reach it there. The library also has the part of CUDA's driver API that
// Open MPI 4.1 uses.
#pragma once

#include <cstddef>
#include <span>

namespace fake_gpu {

struct Buffer {
    std::byte* device;
    std::span<std::byte> contents;  ///< The same bytes, for the test itself.
};

Buffer allocate(std::size_t size);
bool holds(const void* address);
void copy(void* to, const void* from, std::size_t size);

/// How many bytes copy() has moved to or from device memory.
std::size_t copied();

}  // namespace fake_gpu
