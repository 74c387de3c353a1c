// Links over a component's own fabric: which pair of ports each takes, how a session leaves the
// fabric for another transport, and how it returns. Such a link begins as a TCP connection by any
// route, so its handshake proves nothing about its rail. Only a lane that carries data does.
#include <algorithm>

#include "framework/wireup/connection_manager.hpp"

namespace ferry::wireup {

const net::Transport* ConnectionManager::fabric() const {
    return transport_named(settings_.self.fabric.component);
}

// The rails of both kinds to a peer whose record has just come.
std::vector<net::Rail> ConnectionManager::find_rails(Peer& peer) {
    std::vector<net::Rail> rails = net::pair_rails(settings_.self, *peer.record);
    if (!settings_.self.shares_fabric_with(*peer.record)) return rails;
    FabricRails found = io_.fabric_rails(peer, leads(peer));
    for (FabricRail& each : found.rails) rails.push_back({.fabric = std::move(each)});
    if (found.rails.empty()) {
        peer.fabric_fault = found.why_none;
        disable(peer, *fabric());
    }
    return rails;
}

// Transports of higher priority have been tried already.
void ConnectionManager::disable(Peer& peer, const net::Transport& transport) const {
    const auto could_take_over = [&](const net::Transport& each) {
        return &each > &transport && each.shares_network_with(*peer.record);
    };
    if (std::ranges::any_of(settings_.transports, could_take_over)) peer.disabled = &transport;
}

// A reset is only the echo of a failure at the other end.
void ConnectionManager::note_fabric_fault(Peer& peer, RailNumber rail, std::error_code error) {
    if (!peer.rails.is_on_fabric(rail) || !error ||
        error == make_error_code(std::errc::connection_reset))
        return;
    const FabricRail& ports = *peer.rails[rail].fabric;
    peer.fabric_fault = ports.ours + " to " + ports.theirs + ": " + error.message();
}

void ConnectionManager::dial_fabric_rail(Peer& peer, RailNumber rail, Purpose purpose, Time now) {
    const std::vector<net::Route> routes =
        net::rank_routes({*fabric()}, settings_.nics, settings_.self, *peer.record);
    if (routes.empty()) {
        peer.rails.on_dial_failed(rail, false, now);
        return peer.rails.on_dial_ended(rail);
    }
    const auto known = std::ranges::find(routes, peer.host->last_link(), &net::Route::address);
    net::Route route = known != routes.end() ? *known : routes.front();
    route.rail = rail;
    dial(peer, route, purpose, std::nullopt, now);
}

// Tells the component which ports the link is to join. False if that is no rail of its fabric.
bool ConnectionManager::use_rail(PendingConnection& conn, RailNumber rail) {
    if (conn.transport != fabric()) return true;
    if (!conn.peer->rails.is_on_fabric(rail)) return false;
    conn.fabric_rail = rail;
    io_.use_fabric_rail(conn.id, *conn.peer, rail - conn.peer->rails.first_on_fabric());
    return true;
}

// Returns what the dialer is to make of the outcome: the next attempt may well find a rail that
// works.
Outcome ConnectionManager::on_fabric_join_failed(PendingConnection& conn, const Outcome& outcome,
                                                 Time now) {
    RailMonitor& rails = conn.peer->rails;
    const RailNumber rail = std::exchange(conn.fabric_rail, no_rail);
    if (conn.lane != 0) rails.release_lane({rail, std::exchange(conn.lane, 0)});
    rails.on_join_failed(rail, now);
    return rails.has_fabric_rail_up() ? Outcome::of(RejectReason::superfluous) : outcome;
}

void ConnectionManager::on_command(Peer& peer, CmCommand::LaneWorks works, Time now) {
    if (!peer.rails.on_lane_works(works.lane, now)) return;
    if (peer.disabled == fabric()) peer.disabled = nullptr;
    peer_timers_.set(&peer, now);
}

}  // namespace ferry::wireup
