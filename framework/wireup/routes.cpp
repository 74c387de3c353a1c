#include "framework/wireup/routes.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "framework/mca/words.hpp"

namespace ferry::wireup {
namespace {

// A container host has a link-local address for each container, and each could be behind any NIC.
constexpr std::size_t most_routes_per_carrier = 32;

enum class Tier { loopback, shared_subnet, routed, bridge, link_local };

Tier tier_of(Nic::Kind kind, bool shares_subnet) {
    switch (kind) {
        case Nic::Kind::loopback: return Tier::loopback;
        case Nic::Kind::link_local: return Tier::link_local;
        case Nic::Kind::bridge: return Tier::bridge;
        case Nic::Kind::network: break;
    }
    return shares_subnet ? Tier::shared_subnet : Tier::routed;
}

template <typename Predicate>
bool any_nic(const std::vector<Nic>& nics, Predicate holds) {
    return std::any_of(nics.begin(), nics.end(), holds);
}

// From another host, such an address would lead back here.
bool leads_here(const Address& address, const std::vector<Nic>& nics) {
    return address.is_loopback() ||
           any_nic(nics, [&](const Nic& nic) { return nic.subnet.address == address; });
}

// The selected NICs from which to dial `address`. A null entry leaves the choice to the kernel.
std::vector<const Nic*> departures(const Address& address, const std::vector<Nic>& nics) {
    std::vector<const Nic*> found;
    bool on_link = false;
    for (const Nic& nic : nics) {
        if (!nic.subnet.contains(address)) continue;
        on_link = true;
        if (nic.selected) found.push_back(&nic);
    }
    if (!found.empty() && !(address.v6 && address.is_link_local())) found.resize(1);
    const auto can_route = [&](const Nic& nic) {
        return nic.selected && nic.kind <= Nic::Kind::bridge && nic.subnet.address.v6 == address.v6;
    };
    if (!on_link && !address.is_link_local() && any_nic(nics, can_route)) found.push_back(nullptr);
    return found;
}

std::vector<Route> network_routes(const Carrier& carrier, const std::vector<Nic>& nics,
                                  const Record& peer, bool same_host) {
    const bool filtered = any_nic(nics, [](const Nic& nic) { return !nic.selected; });
    std::vector<std::pair<Tier, Route>> ranked;
    for (const auto& [address, kind] : peer.addresses) {
        if (!same_host && leads_here(address, nics)) continue;
        for (const Nic* nic : departures(address, nics)) {
            Route route{.carrier = carrier, .address = address, .port = peer.port};
            if (nic != nullptr && address.is_link_local()) route.scope = nic->index;
            if (nic != nullptr && filtered) route.source = nic->subnet.address;
            ranked.emplace_back(tier_of(kind, nic != nullptr), std::move(route));
        }
    }
    std::stable_sort(ranked.begin(), ranked.end(), [](const auto& a, const auto& b) {
        return std::pair(a.first, a.second.address.v6) < std::pair(b.first, b.second.address.v6);
    });
    std::vector<Route> routes;
    for (auto& [tier, route] : ranked) {
        if (routes.size() < most_routes_per_carrier) routes.push_back(std::move(route));
    }
    return routes;
}

}  // namespace

std::string Route::text() const {
    if (carrier.reach == Reach::host) return fmt::format("@{}", socket_name);
    if (!address.v6) return fmt::format("{}:{}", address.text(), port);
    if (scope == 0) return fmt::format("[{}]:{}", address.text(), port);
    return fmt::format("[{}%{}]:{}", address.text(), scope, port);
}

std::vector<Route> rank_routes(const std::vector<Carrier>& carriers, const std::vector<Nic>& nics,
                               const Record& self, const Record& peer) {
    const bool same_host = self.host == peer.host;
    std::vector<Route> routes;
    for (const Carrier& carrier : carriers) {
        if (!mca::contains(peer.components, carrier.name)) continue;
        if (carrier.reach == Reach::host && same_host) {
            routes.push_back({.carrier = carrier, .socket_name = peer.socket_name});
        } else if (carrier.reach == Reach::network) {
            const auto more = network_routes(carrier, nics, peer, same_host);
            routes.insert(routes.end(), more.begin(), more.end());
        }
    }
    return routes;
}

}  // namespace ferry::wireup
