// The socket calls that wire-up makes. None of them blocks, and any thread may use them.
#pragma once

#include <ferry/component.hpp>

#include "framework/net/routes.hpp"

namespace ferry::net {

/// A connection's round-trip time from TCP_INFO. It is zero for a Unix socket.
struct RoundTrip {
    Duration least{};  ///< With nothing queued on the way.
    Duration recent{};
};

Descriptor open_socket(int family) noexcept;
void enable_option(const Descriptor& socket, int level, int option) noexcept;
/// The more `links` this rank has, the longer this one may be idle before it is probed.
void keep_alive(const Descriptor& socket, std::size_t links) noexcept;

/// Begins to connect. When the socket is writable, connect_result() tells how that went.
std::error_code start_connect(const Route& route, Descriptor& socket) noexcept;
std::error_code connect_result(const Descriptor& socket) noexcept;
/// Makes close() send a TCP reset, for a dial that is abandoned before its hello. If the peer's
/// kernel has accepted the connection, the reset tells the peer not to count it as a stranger.
void reset_on_close(const Descriptor& socket) noexcept;
RoundTrip round_trip_of(const Descriptor& socket) noexcept;
// These return nullopt for a Unix socket.
std::optional<Address> local_address(const Descriptor& socket) noexcept;
std::optional<Address> remote_address(const Descriptor& socket) noexcept;

}  // namespace ferry::net
