// A flag that every process of this network namespace can read, and one at a time can hold. It is
// the name of an abstract Unix socket, so it needs no file, and falls when its holder ends.
#pragma once

#include <ferry/component.hpp>

#include <sys/socket.h>
#include <sys/un.h>

#include "framework/base/name.hpp"

namespace ferry {

/// What the ranks of this process's job and host all call their job. Without a modex each is a job
/// of its own, but they have the same parent.
std::string local_job_name(const Name& self);

class HostFlag {
public:
    /// Flags with the same number and letter are the same flag.
    HostFlag(std::uint64_t number, char letter) noexcept;

    /// False if another holds it, or descriptors are short. Where sockets are refused, each process
    /// has a flag of its own.
    bool try_hold() noexcept;
    void release() noexcept {
        socket_ = {};
        is_held_ = false;
    }
    /// By this object.
    [[nodiscard]] bool is_held() const noexcept { return is_held_; }
    /// By anyone.
    [[nodiscard]] bool is_set() const noexcept;

private:
    [[gnu::noinline]] std::error_code open(Descriptor& socket,
                                           decltype(connect)* attach) const noexcept;

    std::uint64_t number_;
    char letter_;
    bool is_held_ = false;
    Descriptor socket_;
};

}  // namespace ferry
