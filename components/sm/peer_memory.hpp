// Cross-memory attach to one peer, once its pid is proven.
#pragma once

#include <sys/types.h>

#include "layout.hpp"

namespace ferry::sm {

class PeerMemory {
public:
    PeerMemory() = default;
    /// Takes the pid from the socket, and believes it only if that process holds `token` at
    /// `address`. In another pid namespace, or where attaching is refused, it never does.
    PeerMemory(const Descriptor& socket, std::uint64_t address, std::uint64_t token) noexcept;

    [[nodiscard]] bool is_usable() const noexcept { return pid_ != 0; }
    // After one failure, it is not usable again.
    bool read(std::uint64_t from, std::span<std::byte> into) noexcept;
    bool write(Bytes from, std::uint64_t into) noexcept;

private:
    using Call = ssize_t (*)(pid_t, const iovec*, unsigned long, const iovec*, unsigned long,
                             unsigned long);

    bool copy(Call call, Bytes local, std::uint64_t remote) noexcept;

    pid_t pid_ = 0;
    int socket_ = -1;
};

}  // namespace ferry::sm
