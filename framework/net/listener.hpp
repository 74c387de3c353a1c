// Opens the sockets on which peers reach this process. Runs on the opening thread.
#pragma once

#include <ferry/component.hpp>

#include "framework/net/interfaces.hpp"

namespace ferry::net {

struct Listeners {
    /// One abstract Unix socket with this name, or else a random one. Throws std::system_error.
    void listen_on_host(std::optional<std::string> name = {});
    /// One port, on every selected address. Throws std::system_error.
    void listen_on_network(const std::vector<Nic>& nics, const mca::Parameters& parameters,
                           std::uint32_t rank, mca::Notices& notices);

    std::vector<Descriptor> sockets;
    std::string socket_name;
    std::uint16_t port = 0;
};

}  // namespace ferry::net
