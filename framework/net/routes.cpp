#include "framework/net/routes.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "framework/base/strings.hpp"

namespace ferry::net {
namespace {

// Every address has a route. This bounds the detours, of which there may be several for each.
constexpr std::size_t max_routes_per_transport = 2 * ModexRecord::max_addresses;
// This many routes of each tier go before the rest of any tier. Otherwise hundreds of addresses of
// one kind could delay the only working address, which is of another kind.
constexpr std::size_t leading_routes_per_tier = 4;

// A detour leaves by another interface than the kernel would pick, in case that one is dead.
enum class Tier {
    loopback,
    rail,
    shared_subnet,
    routed,
    detour,
    shared_bridge,
    bridge,
    link_local
};

Tier tier_of(Nic::Kind kind, bool shares_subnet) {
    switch (kind) {
        case Nic::Kind::loopback: return Tier::loopback;
        case Nic::Kind::link_local: return Tier::link_local;
        case Nic::Kind::bridge: return shares_subnet ? Tier::shared_bridge : Tier::bridge;
        case Nic::Kind::network: break;
    }
    return shares_subnet ? Tier::shared_subnet : Tier::routed;
}

// From another host, such an address would lead back here.
bool leads_here(const Address& address, const std::vector<Nic>& nics) {
    return address.is_loopback() ||
           std::ranges::any_of(nics, [&](const Nic& nic) { return nic.subnet.address == address; });
}

// The selected NICs from which to dial `address`, each once. A null entry leaves the choice to the
// kernel.
std::vector<const Nic*> source_nics(const Address& address, const std::vector<Nic>& nics) {
    std::vector<const Nic*> found;
    bool on_link = false;
    for (const Nic& nic : nics) {
        if (!nic.subnet.contains(address)) continue;
        on_link = true;
        const auto is_same = [&](const Nic* each) { return each->index == nic.index; };
        if (nic.selected && found.size() < max_link_local && std::ranges::none_of(found, is_same))
            found.push_back(&nic);
    }
    const auto can_route = [&](const Nic& nic) {
        return nic.selected && nic.kind <= Nic::Kind::bridge && nic.subnet.address.v6 == address.v6;
    };
    if (!on_link && !address.is_link_local() && std::ranges::any_of(nics, can_route))
        found.push_back(nullptr);
    return found;
}

using Ranked = std::vector<std::pair<Tier, Route>>;

// Adds the routes to one address of the peer's, which `plain` leads to.
void add_routes(Ranked& ranked, const Route& plain, Nic::Kind kind, const std::vector<Nic>& nics) {
    const bool filtered = !std::ranges::all_of(nics, &Nic::selected);
    const bool scoped = plain.address.v6 && plain.address.is_link_local();
    const std::vector<const Nic*> choices = source_nics(plain.address, nics);
    for (const Nic* nic : choices) {
        Route route = plain;
        const bool detour = !scoped && nic != choices.front();
        if (scoped) route.scope = nic->index;
        if (detour) route.device = nic->index;
        if (nic != nullptr && (filtered || detour)) route.source = nic->subnet.address;
        const Tier tier = tier_of(kind, nic != nullptr);
        ranked.emplace_back(detour ? std::max(tier, Tier::detour) : tier, std::move(route));
    }
}

std::vector<Route> network_routes(const Transport& transport, const std::vector<Nic>& nics,
                                  const ModexRecord& self, const ModexRecord& peer) {
    const std::vector<Rail> rails = pair_rails(self, peer);
    Ranked ranked;
    for (const PublishedAddress& theirs : peer.addresses) {
        if (self.host != peer.host && leads_here(theirs.address, nics)) continue;
        const auto rail = std::ranges::find_if(
            rails, [&](const Rail& each) { return each.theirs.device == theirs.device; });
        const auto number = rail == rails.end() ? no_rail : RailNumber(rail - rails.begin());
        const std::size_t first = ranked.size();
        add_routes(
            ranked,
            {.transport = transport, .address = theirs.address, .port = peer.port, .rail = number},
            theirs.kind, nics);
        if (number == no_rail || rail->theirs.address != theirs.address) continue;
        const Route along = route_along(*rail, number, transport, peer);
        if (rail->routed || ranked.size() == first) {
            ranked.emplace_back(Tier::detour, along);
        } else {
            ranked[first] = {rail->is_bridged() ? ranked[first].first : Tier::rail, along};
        }
    }
    const auto sort_key = [](const auto& entry) {
        return std::tuple(entry.first, entry.second.address.v6 && entry.first != Tier::rail,
                          entry.second.rail);
    };
    std::stable_sort(ranked.begin(), ranked.end(),
                     [&](const auto& a, const auto& b) { return sort_key(a) < sort_key(b); });
    std::vector<Route> routes;
    std::vector<Route> trailing;
    std::map<Tier, std::size_t> seen;
    for (auto& [tier, route] : ranked) {
        const bool leads = ++seen[tier] <= leading_routes_per_tier || tier == Tier::rail;
        (leads ? routes : trailing).push_back(std::move(route));
    }
    trailing.resize(std::min(trailing.size(), max_routes_per_transport - routes.size()));
    std::ranges::move(trailing, std::back_inserter(routes));
    return routes;
}

}  // namespace

std::string Route::text() const {
    if (transport.reach == Reach::host) return fmt::format("@{}", socket_name);
    const std::string from = source && source != address ? " from " + source->text() : "";
    if (!address.v6) return fmt::format("{}:{}{}", address.text(), port, from);
    if (scope == 0) return fmt::format("[{}]:{}{}", address.text(), port, from);
    return fmt::format("[{}%{}]:{}", address.text(), scope, port);
}

Route route_along(const Rail& rail, RailNumber number, const Transport& transport,
                  const ModexRecord& peer) {
    return {.transport = transport,
            .address = rail.theirs.address,
            .port = peer.port,
            .source = rail.ours.address,
            .rail = number};
}

std::vector<Route> rank_routes(const std::vector<Transport>& transports,
                               const std::vector<Nic>& nics, const ModexRecord& self,
                               const ModexRecord& peer) {
    std::vector<Route> routes;
    for (const Transport& transport : transports) {
        if (!contains(peer.components, transport.name)) continue;
        if (transport.reach == Reach::host && self.host == peer.host) {
            routes.push_back({.transport = transport, .socket_name = peer.socket_name});
        } else if (transport.reach == Reach::network) {
            const auto more = network_routes(transport, nics, self, peer);
            routes.insert(routes.end(), more.begin(), more.end());
        }
    }
    return routes;
}

std::vector<Omission> omissions(const std::vector<Route>& ranked, const std::vector<Nic>& nics,
                                const ModexRecord& peer) {
    using Reason = Omission::Reason;
    std::vector<Omission> found;
    for (const PublishedAddress& theirs : peer.addresses) {
        const Address& address = theirs.address;
        if (address.is_loopback() || std::ranges::count(ranked, address, &Route::address) > 0)
            continue;
        found.push_back({address, leads_here(address, nics)            ? Reason::own_address
                                  : source_nics(address, nics).empty() ? Reason::no_interface
                                                                       : Reason::too_many});
    }
    return found;
}

}  // namespace ferry::net
