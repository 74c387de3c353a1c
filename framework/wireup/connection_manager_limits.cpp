// How a rank stays within its limits on descriptors and queue pairs. Dials wait in a queue, inbound
// connections wait in the backlog or are told to try again, and the data path suspends idle links.
#include <algorithm>

#include "framework/wireup/connection_manager.hpp"

namespace ferry::wireup {
namespace {

using namespace std::chrono_literals;

// A link takes a round trip and a wake-up of the peer to close, so more often would gain nothing.
constexpr Duration suspend_interval = 5ms;
// With more at once, a burst of new peers would cost the old ones all their links.
constexpr std::size_t links_per_suspension = 4;
// A dialer that was refused for lack of a queue pair is back within this time, and gets the place.
constexpr Duration head_start_of_others = 20ms;
// A suspended peer's death goes unseen until it is dialed. As with keepalives, the more peers there
// are, the less often that is done.
constexpr Duration check_interval_per_peer = 250ms;
constexpr Duration longest_check_interval = 600s;

}  // namespace

void ConnectionManager::on_command(Peer& peer, CmCommand::LinkSuspended suspended, Time now) {
    if (suspended.generation != peer.generation) return;
    peer.history.link_is_stalled = false;
    if (peer.state != Peer::State::linked) return;
    peer.history.since = now;
    peer.history.was_linked = true;
    peer.history.was_reset = false;
    if (peer.transport == fabric()) peer.first_dial = now + head_start_of_others;
    update_transport_health(peer, true, now);
    peer.rails.forget_outages();
    enter(peer, Peer::State::suspended, now);
}

Time ConnectionManager::service_suspended(Peer& peer, Time now) {
    const Time due = peer.history.since +
                     std::max(settings_.timeouts.connect,
                              std::min(check_interval_per_peer * Duration::rep(peers_.size()),
                                       longest_check_interval));
    if (now < due) return due;
    on_command(peer, CmCommand::Connect{}, now);
    return now;
}

// Returns true if the peer's next attempt is due and has to wait for its turn.
bool ConnectionManager::queue_for_room(Peer& peer, Time now) {
    if (peer.queued_since != never) return true;
    if (std::exchange(peer.has_turn, false) || !peer.connections.empty() ||
        peer.dialer->next_event() > now || peer.dialer->is_lost(now))
        return false;
    if (awaiting_room_.empty() && has_room_for(peer, 0)) return false;
    peer.queued_since = now;
    awaiting_room_.push_back(&peer);
    make_room(0, now);
    return true;
}

bool ConnectionManager::dials_fabric(const Peer& peer) const {
    const std::span candidates = peer.dialer->candidates();
    return !candidates.empty() &&
           candidates.front().route.transport.name == settings_.self.fabric.component;
}

// `promised` places on the fabric are as good as taken. If nothing can free a place, the dial is
// left to show the shortage.
bool ConnectionManager::has_room_for(const Peer& peer, std::size_t promised) {
    if (network_links_ == 0 && connections_.empty()) return true;
    if (io_.descriptors_left() != CmIo::Descriptors::enough) return false;
    return !dials_fabric(peer) || io_.fabric_links().in_use + promised < io_.fabric_links().limit;
}

bool ConnectionManager::defers_accepts(Time now) {
    const auto is_inbound = [](const auto& entry) {
        return !entry.second.route && !entry.second.handshake.is_anonymous();
    };
    const CmIo::Descriptors left = io_.descriptors_left();
    if (left == CmIo::Descriptors::enough) return false;
    const bool defers = left == CmIo::Descriptors::none &&
                        (network_links_ > 0 || std::ranges::any_of(connections_, is_inbound));
    make_room(defers ? network_links_ : 1, now);
    return defers;
}

void ConnectionManager::make_room(std::size_t links, Time now) {
    room_wanted_ += links;
    next_suspension_ =
        std::min(next_suspension_, std::max(now, last_suspension_ + suspend_interval));
}

void ConnectionManager::serve_queue(Time now) {
    for (std::size_t promised = 0; !awaiting_room_.empty(); awaiting_room_.pop_front()) {
        Peer& peer = *awaiting_room_.front();
        const bool is_waiting = peer.state == Peer::State::dialing;
        if (is_waiting && !has_room_for(peer, promised)) break;
        const Time queued_since = std::exchange(peer.queued_since, never);
        if (!is_waiting) continue;
        peer.history.since = std::min(now, peer.history.since + (now - queued_since));
        promised += dials_fabric(peer) ? 1 : 0;
        peer.has_turn = true;
        service(peer, now);
    }
    const std::size_t wanted = std::exchange(room_wanted_, 0) + awaiting_room_.size();
    if (wanted > 0 && network_links_ > 0) {
        io_.suspend_links(std::min(wanted, network_links_ / links_per_suspension + 1),
                          io_.descriptors_left() == CmIo::Descriptors::enough);
    }
    last_suspension_ = now;
    next_suspension_ = awaiting_room_.empty() ? never : now + suspend_interval;
}

}  // namespace ferry::wireup
