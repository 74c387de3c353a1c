#include "peer_memory.hpp"

#include <poll.h>
#include <sys/socket.h>

namespace ferry::sm {

PeerMemory::PeerMemory(const Descriptor& socket, std::uint64_t address,
                       std::uint64_t token) noexcept
    : socket_(socket.get()) {
    ucred peer{};
    socklen_t size = sizeof peer;
    if (getsockopt(socket_, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0) pid_ = peer.pid;
    std::uint64_t found = 0;
    if (!read(address, std::as_writable_bytes(std::span(&found, 1))) || found != token) pid_ = 0;
}

bool PeerMemory::read(std::uint64_t from, std::span<std::byte> into) noexcept {
    return copy(process_vm_readv, into, from);
}

bool PeerMemory::write(Bytes from, std::uint64_t into) noexcept {
    return copy(process_vm_writev, from, into);
}

bool PeerMemory::copy(Call call, Bytes local, std::uint64_t remote) noexcept {
    const iovec ours{const_cast<std::byte*>(local.data()), local.size()};
    const iovec theirs{reinterpret_cast<void*>(remote), local.size()};  // NOLINT(*-no-int-to-ptr)
    // A peer that has hung up may have died long ago, and its pid may be another process's by now.
    pollfd hung_up{socket_, POLLRDHUP, 0};
    if (pid_ == 0 || poll(&hung_up, 1, 0) > 0 ||
        call(pid_, &ours, 1, &theirs, 1, 0) != ssize_t(local.size()))
        pid_ = 0;
    return is_usable();
}

}  // namespace ferry::sm
