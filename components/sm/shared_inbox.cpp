#include "shared_inbox.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

namespace ferry::sm {

void Unmap::operator()(Inbox* inbox) const noexcept {
    munmap(inbox, sizeof *inbox);
}

std::error_code create_inbox(SharedInbox& inbox, Descriptor& memory) noexcept {
    memory =
        Descriptor::open([] { return memfd_create("ferry-sm", MFD_CLOEXEC | MFD_ALLOW_SEALING); });
    // Sealed, so that neither side can give the other a SIGBUS by shrinking it.
    if (!memory || ftruncate(memory.get(), sizeof(Inbox)) != 0 ||
        fcntl(memory.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) != 0) {
        return last_error();
    }
    return map_inbox(inbox, memory);
}

std::error_code map_inbox(SharedInbox& inbox, const Descriptor& memory) noexcept {
    struct stat status {};
    if (fstat(memory.get(), &status) != 0) return last_error();
    if (status.st_size != sizeof(Inbox)) return make_error_code(std::errc::protocol_error);
    void* address =
        mmap(nullptr, sizeof(Inbox), PROT_READ | PROT_WRITE, MAP_SHARED, memory.get(), 0);
    if (address == MAP_FAILED) return last_error();
    inbox.reset(static_cast<Inbox*>(address));
    madvise(address, sizeof(Inbox), MADV_DONTFORK);
    return {};
}

}  // namespace ferry::sm
