// Ranks the ways of reaching a peer, from its record and this host's addresses. No I/O.
#pragma once

#include "framework/wireup/rails.hpp"

namespace ferry::wireup {

/// A component that this process uses to reach others.
struct Carrier {
    std::string name;
    Reach reach;
    bool uses_socket = true;
};

/// One place to dial, for one component.
struct Route {
    [[nodiscard]] std::string text() const;
    [[nodiscard]] bool leads_as(const Route& other) const {
        return carrier.name == other.carrier.name && text() == other.text();
    }

    Carrier carrier;
    std::string socket_name{};  ///< For Reach::host. The rest is for Reach::network.
    Address address{};
    std::uint16_t port = 0;
    unsigned scope = 0;
    std::optional<Address> source{};  ///< Set where the kernel's choice would not do.
    unsigned device = 0;  ///< The interface to leave by, whatever the routing table says.
    RailNumber rail = no_rail;
    bool narrow = false;  ///< Keeps to small packets, since large ones have been dropped.
};

Route route_along(const Rail& rail, RailNumber number, const Carrier& carrier, const Record& peer);

/// Best first: by carrier, in the order given, and then by address.
std::vector<Route> rank_routes(const std::vector<Carrier>& carriers, const std::vector<Nic>& nics,
                               const Record& self, const Record& peer);

/// An address of the peer's to which no route is ranked.
struct Omission {
    enum class Reason { own_address, no_interface, too_many };

    Address address;
    Reason reason;
};

/// For a peer on another host, all but its loopback.
std::vector<Omission> omissions(const std::vector<Route>& ranked, const std::vector<Nic>& nics,
                                const Record& peer);

}  // namespace ferry::wireup
