// Ranks the routes to a peer, from its record and this host's addresses. No I/O; any thread.
#pragma once

#include "framework/base/strings.hpp"
#include "framework/net/rails.hpp"

namespace ferry::net {

/// A component that this process uses to reach others.
struct Transport {
    /// Whether it reaches other hosts, and the peer uses it too.
    [[nodiscard]] bool shares_network_with(const ModexRecord& peer) const {
        return reach == Reach::network && contains(peer.components, name);
    }

    std::string name;
    Reach reach;
    Capabilities capabilities{};
};

/// One place to dial, for one component.
struct Route {
    [[nodiscard]] std::string text() const;
    [[nodiscard]] bool is_same_as(const Route& other) const {
        return transport.name == other.transport.name && text() == other.text();
    }

    Transport transport;
    std::string socket_name{};  ///< For Reach::host. The rest is for Reach::network.
    Address address{};
    std::uint16_t port = 0;
    unsigned scope = 0;
    std::optional<Address> source{};  ///< Set where the kernel's choice would not do.
    unsigned device = 0;  ///< The interface to leave by, whatever the routing table says.
    RailNumber rail = no_rail;
    bool small_mss = false;  ///< Uses a small MSS, since the path has dropped large packets.
};

Route route_along(const Rail& rail, RailNumber number, const Transport& transport,
                  const ModexRecord& peer);

/// The routes, best first: by transport, in the order given, and then by address.
std::vector<Route> rank_routes(const std::vector<Transport>& transports,
                               const std::vector<Nic>& nics, const ModexRecord& self,
                               const ModexRecord& peer);

/// An address of the peer's to which no route is ranked.
struct Omission {
    enum class Reason { own_address, no_interface, too_many };

    Address address;
    Reason reason;
};

/// The addresses of a peer on another host that will not be dialed, apart from loopback.
std::vector<Omission> omissions(const std::vector<Route>& ranked, const std::vector<Nic>& nics,
                                const ModexRecord& peer);

}  // namespace ferry::net
