// The system calls behind wire-up. None of them blocks.
#pragma once

#include <ferry/component.hpp>

#include "framework/net/routes.hpp"

namespace ferry::net {

/// Of a connection, as the kernel has measured it. Zero within a host.
struct RoundTrip {
    Duration least{};  ///< With nothing queued on the way.
    Duration recent{};
};

Descriptor open_socket(int family) noexcept;
void turn_on(const Descriptor& socket, int level, int option) noexcept;
void keep_alive(const Descriptor& socket) noexcept;

/// Begins to connect. When the socket is writable, connect_result() tells how that went.
std::error_code start_connect(const Route& route, Descriptor& socket) noexcept;
std::error_code connect_result(const Descriptor& socket) noexcept;
/// For a dial that is given up before its hello. Should the peer's kernel have accepted it, the
/// reset tells the peer not to count it as a stranger.
void reset_on_close(const Descriptor& socket) noexcept;
RoundTrip round_trip_of(const Descriptor& socket) noexcept;
/// Sends a handshake packet, and then so many zeros in a segment of their own.
std::error_code send_padded(const Descriptor& socket, Bytes packet, std::size_t padding,
                            const Descriptor& passed = {});
// Nothing for a Unix socket.
std::optional<Address> local_address(const Descriptor& socket) noexcept;
std::optional<Address> remote_address(const Descriptor& socket) noexcept;

/// A new descriptor has the lowest number that is free, so this tells whether most are left.
bool is_far_below_limit(const Descriptor& descriptor) noexcept;

}  // namespace ferry::net
