// Shared memory as a sealed memfd, which other processes map through its descriptor. Any thread.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <ferry/component.hpp>

namespace ferry {

std::error_code SharedMemory::create(std::size_t size, Descriptor& descriptor) noexcept {
    descriptor =
        Descriptor::open([] { return memfd_create("ferry", MFD_CLOEXEC | MFD_ALLOW_SEALING); });
    // Sealed, so that no process can give another a SIGBUS by shrinking it.
    if (!descriptor || ftruncate(descriptor.get(), static_cast<off_t>(size)) != 0 ||
        fcntl(descriptor.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) != 0) {
        return last_error();
    }
    return map(descriptor);
}

std::error_code SharedMemory::map(const Descriptor& descriptor) noexcept {
    struct stat status {};
    if (fstat(descriptor.get(), &status) != 0) return last_error();
    const auto size = static_cast<std::size_t>(status.st_size);
    void* address = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor.get(), 0);
    if (address == MAP_FAILED) return last_error();
    mapping_ = {static_cast<std::byte*>(address), Unmap{size}};
    madvise(address, size, MADV_DONTFORK);
    return {};
}

void SharedMemory::Unmap::operator()(std::byte* address) const noexcept {
    munmap(address, size);
}

}  // namespace ferry
