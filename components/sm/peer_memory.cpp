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
    const iovec ours{&found, sizeof found};
    const iovec theirs{reinterpret_cast<void*>(address), sizeof found};  // NOLINT(*-no-int-to-ptr)
    if (read({&ours, &theirs, 1, sizeof found}) && found == token) return;
    pid_ = 0;
    limitation_ = "cross-memory attach is refused";
}

// A short count, EFAULT and ENOMEM concern only this call. Nor do they prove a buffer bad, since
// the kernel cannot pin all that a process can read, such as a device's memory.
bool PeerMemory::copy(Call call, const Pieces& pieces) noexcept {
    if (is_usable() && has_hung_up()) pid_ = 0;
    if (!is_usable()) return false;
    const ssize_t copied = call(pid_, pieces.ours, pieces.count, pieces.theirs, pieces.count, 0);
    if (copied < 0 && errno != EFAULT && errno != ENOMEM) {
        pid_ = 0;
        limitation_ = "cross-memory attach has stopped working";
    }
    return copied == ssize_t(pieces.bytes);
}

// A peer that has hung up may have died long ago, and its pid may be another process's by now. To
// end a process, reap it and start another takes longer than the time between two checks.
bool PeerMemory::has_hung_up() noexcept {
    const auto now = std::chrono::steady_clock::now();
    if (now < next_check_) return false;
    next_check_ = now + std::chrono::microseconds(50);
    pollfd hung_up{socket_, POLLRDHUP, 0};
    return poll(&hung_up, 1, 0) > 0;
}

}  // namespace ferry::sm
