// The system calls behind wire-up. None of them blocks.
#pragma once

#include <ferry/component.hpp>

#include "framework/wireup/routes.hpp"

namespace ferry::wireup {

/// False if the soft limit on descriptors can go no higher.
bool raise_descriptor_limit() noexcept;
/// Descriptor::open, raising the soft limit on descriptors if that is what stands in the way.
Descriptor open_descriptor(const std::function<int()>& create) noexcept;
Descriptor open_socket(int family) noexcept;
void turn_on(const Descriptor& socket, int level, int option) noexcept;

/// Begins to connect. When the socket is writable, connect_result() tells how that went.
std::error_code start_connect(const Route& route, Descriptor& socket) noexcept;
std::error_code connect_result(const Descriptor& socket) noexcept;

/// All of `bytes` or an error, since a handshake cannot fill a socket's buffer.
std::error_code send_whole(const Descriptor& socket, Bytes bytes,
                           const Descriptor& passed) noexcept;

struct Received {
    std::size_t size = 0;  ///< Zero with no error is the end of the stream.
    std::error_code error{};
    Descriptor passed{};
};
Received receive_some(const Descriptor& socket, std::span<std::byte> buffer) noexcept;

}  // namespace ferry::wireup
