// Cross-memory attach (CMA) to one peer, once its pid is verified. Runs under the worker's lock.
#pragma once

#include <sys/types.h>

#include "layout.hpp"

namespace ferry::sm {

class PeerMemory {
public:
    struct Pieces {
        const iovec* ours;
        const iovec* theirs;
        std::size_t count;
        std::size_t bytes;
    };

    PeerMemory() = default;
    /// Takes the pid from the socket, and trusts it only if that process holds `token` at
    /// `address`. That fails in another pid namespace, and where CMA is not permitted.
    PeerMemory(const Descriptor& socket, std::uint64_t address, std::uint64_t token) noexcept;

    [[nodiscard]] bool is_usable() const noexcept { return pid_ != 0; }
    /// Why CMA is not usable. Null if it is, if it was switched off, or if the peer has hung up.
    [[nodiscard]] const char* limitation() const noexcept { return limitation_; }
    // False if any byte was not copied. It stays usable unless the next call would fail too.
    bool read(const Pieces& pieces) noexcept { return copy(process_vm_readv, pieces); }
    bool write(const Pieces& pieces) noexcept { return copy(process_vm_writev, pieces); }

private:
    using Call = ssize_t (*)(pid_t, const iovec*, unsigned long, const iovec*, unsigned long,
                             unsigned long);

    bool copy(Call call, const Pieces& pieces) noexcept;
    bool has_hung_up() noexcept;

    std::chrono::steady_clock::time_point next_check_{};
    pid_t pid_ = 0;
    int socket_ = -1;
    const char* limitation_ = nullptr;
};

}  // namespace ferry::sm
