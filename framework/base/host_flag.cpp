#include "framework/base/host_flag.hpp"

#include <unistd.h>

#include <cinttypes>
#include <cstdio>

namespace ferry {

std::string local_job_name(const Name& self) {
    return self.has_no_modex() ? Name::no_modex_prefix + std::to_string(getppid()) : self.job;
}

HostFlag::HostFlag(std::uint64_t number, char letter) noexcept : number_(number), letter_(letter) {}

bool HostFlag::try_hold() noexcept {
    if (is_held_) return true;
    const std::error_code error = open(socket_, bind);
    is_held_ = error != std::errc::address_in_use && error != std::errc::too_many_files_open &&
               (!socket_ || socket_.is_far_below_limit());
    if (!is_held_) release();
    return is_held_;
}

bool HostFlag::is_set() const noexcept {
    Descriptor socket;
    return is_held_ || !open(socket, connect);
}

std::error_code HostFlag::open(Descriptor& socket, decltype(connect)* attach) const noexcept {
    sockaddr_un name{.sun_family = AF_UNIX, .sun_path = {}};
    const int length = std::snprintf(&name.sun_path[1], sizeof name.sun_path - 1,
                                     "ferry-%016" PRIx64 "-%c", number_, letter_);
    const auto size = socklen_t(offsetof(sockaddr_un, sun_path) + 1 + std::size_t(length));
    socket = Descriptor::open([] { return ::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0); });
    if (socket && attach(socket.get(), reinterpret_cast<sockaddr*>(&name), size) == 0) return {};
    return last_error();
}

}  // namespace ferry
