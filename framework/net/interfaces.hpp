// This host's addresses, and which of them the user's filters select. Read once, at start-up.
#pragma once

#include <vector>

#include "framework/mca/parameters.hpp"
#include "framework/net/address.hpp"

namespace ferry::net {

/// One address of an interface that is up.
struct Nic {
    /// In the order in which they are worth dialing from another host.
    enum class Kind : std::uint8_t { network, bridge, link_local, loopback };

    /// Its name can be a label of the address, such as eth0:1.
    [[nodiscard]] std::string device() const { return name.substr(0, name.find(':')); }

    std::string name;
    unsigned index = 0;
    Subnet subnet;
    Kind kind = Kind::network;
    bool selected = true;
    unsigned mtu = 0;
    std::uint32_t speed = 0;  ///< In Mb/s, as the driver has it; 0 if it does not know.
};

const char* kind_name(Nic::Kind kind) noexcept;

/// Ordered by kind, and then by speed. Host names are never resolved.
std::vector<Nic> find_nics();

/// Applies btl_tcp_if_include and btl_tcp_if_exclude.
void select_nics(std::vector<Nic>& nics, const mca::Parameters& parameters, mca::Notices& notices,
                 bool in_open_mpi = false);

}  // namespace ferry::net
