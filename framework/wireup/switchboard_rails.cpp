// The life of the rails to a peer that has several: lanes for its large transfers, the way back to
// a better rail, and noticing that one is lost. None of it can end the peer.
#include <algorithm>

#include "framework/wireup/switchboard.hpp"

namespace ferry::wireup {
namespace {

using namespace std::chrono_literals;

// The data path asks each second while it uses the peer. So an idle peer costs no dials.
constexpr Duration scouting_spell = 3s;
// A rail that was only reset has been proven again long before this.
constexpr Duration outage_worth_a_word = 1s;

// A bridge may be an overlay, and so no better than an interface that belongs to no rail.
// A rail that may be nearer is better until it has been measured, so that it is.
bool is_better(const Peer& peer, RailNumber rail) {
    const Rail& offered = peer.tracks[rail].rail;
    if (peer.main_rail == no_rail) return !offered.is_bridged();
    const Rail& present = peer.tracks[peer.main_rail].rail;
    if (peer.host->is_nearer(offered, present).value_or(true)) return rail != peer.main_rail;
    // Not to a rail that the session would leave again for a nearer one, or it could go round.
    return rail < peer.main_rail && std::ranges::none_of(peer.tracks, [&](const Track& each) {
               return peer.host->is_nearer(each.rail, offered).value_or(false);
           });
}

}  // namespace

void Switchboard::scout(const Name& name, bool wants_lanes, Time now) {
    Peer& peer = peer_named(name);
    peer.wants_lanes |= wants_lanes;
    peer.scouts_until = now + scouting_spell;
    peer_agenda_.set(&peer, now);
}

// The data path asks for scouts only after a second, which is many round trips on the wrong rail.
void Switchboard::scout_from_new_link(Peer& peer, Time now) const {
    peer.may_move = peer.main_rail != 0;
    if (peer.main_rail == no_rail || closing_) return;
    const Rail& present = peer.tracks[peer.main_rail].rail;
    const auto may_be_nearer = [&](const Track& each) {
        return peer.host->is_nearer(each.rail, present).value_or(true);
    };
    if (std::ranges::none_of(peer.tracks, may_be_nearer)) return;
    peer.may_move = true;
    peer.scouts_until = now + scouting_spell;
}

void Switchboard::lane_ended(const Name& name, LaneName lane, bool stalled, Time now) {
    Peer& peer = peer_named(name);
    if (peer.state == Peer::State::ended || peer.tracks.at(lane.rail).lane != lane.number) return;
    peer.tracks[lane.rail].lane = 0;
    if (lane.rail != peer.main_rail) take_out_of_service(peer, lane.rail, stalled, now);
    peer_agenda_.set(&peer, now);
}

void Switchboard::take_out_of_service(Peer& peer, RailNumber rail, bool stalled, Time now) {
    if (rail == no_rail || closing_) return;
    Track& track = peer.tracks[rail];
    if (!track.is_down()) wires_.note_rail(peer, track.rail, RailNews::down);
    track.left_service(stalled, now);
    // A lane that is left on it will tell for itself.
    if (track.lane != 0 || !track.can_be_probed()) settle_rail(peer, rail, RailNews::fine);
}

void Switchboard::settle_rail(Peer& peer, RailNumber rail, RailNews news) {
    if (rail == no_rail || !peer.tracks[rail].is_down()) return;
    peer.tracks[rail].settle();
    wires_.note_rail(peer, peer.tracks[rail].rail, news);
}

// No more will be learnt of them. A peer that is lost as a whole has a message of its own.
void Switchboard::close_rails(Peer& peer, bool peer_is_lost, Time now) {
    for (RailNumber rail = 0; rail < RailNumber(peer.tracks.size()); ++rail) {
        const bool lost =
            !peer_is_lost && peer.tracks[rail].down_since() <= now - outage_worth_a_word;
        settle_rail(peer, rail, lost ? RailNews::down_at_close : RailNews::fine);
    }
}

// For a linked peer. Returns when to come back.
Time Switchboard::attend_to_rails(Peer& peer, Time now) {
    if (!peer.carrier->uses_socket) {
        close_rails(peer, true, now);
        return never;
    }
    Time next = never;
    for (RailNumber rail = 0; rail < RailNumber(peer.tracks.size()) && !closing_; ++rail) {
        const Track& track = peer.tracks[rail];
        if (track.is_down()) {
            const Time lost_at = track.down_since() + settings_.patience.connect;
            now >= lost_at ? settle_rail(peer, rail, RailNews::lost)
                           : void(next = std::min(next, lost_at));
        }
        const bool is_of_use =
            now < peer.scouts_until && (peer.wants_lanes || is_better(peer, rail));
        const bool is_free = rail != peer.main_rail && track.lane == 0 && !track.dialing;
        if (!is_free || !(is_of_use || track.is_down())) continue;
        if (now >= track.next_dial()) dial_rail(peer, rail, now);
        if (!track.dialing) next = std::min(next, track.next_dial());
    }
    return next;
}

void Switchboard::dial_rail(Peer& peer, RailNumber rail, Time now) {
    Track& track = peer.tracks[rail];
    track.dialing = true;
    dial(peer, route_along(track.rail, rail, *peer.carrier, *peer.record),
         peer.wants_lanes ? Purpose::lane : Purpose::scout, std::nullopt, now);
}

bool Switchboard::has_use_for(const Call& call, Time now) {
    const Peer& peer = *call.peer;
    return peer.state == Peer::State::linked && peer.needs_stream && peer.carrier->uses_socket &&
           !closing_ && !peer.tracks[call.handshake.rail()].is_barred(now) &&
           wires_.can_spare_descriptor(call.id);
}

// A call that was not made for want of a link. The leader moves the session to it if its rail is
// the better one, or else makes it a lane if that is wanted. Until then the old link carries on.
void Switchboard::on_rail_proven(Call& call, Time now) {
    Peer& peer = *call.peer;
    const RailNumber rail = call.handshake.rail();
    if (!has_use_for(call, now)) return refuse(call, Refusal::superfluous, now);
    if (call.route && !say(call, call.handshake.say_proof(0), now)) return;
    if (!leads(peer)) return;

    const bool is_free = rail != peer.main_rail && peer.tracks[rail].lane == 0;
    if (is_free && is_better(peer, rail)) return grant(call, now);
    if (!is_free || !(peer.wants_lanes || call.handshake.purpose() == Purpose::lane))
        return refuse(call, Refusal::superfluous, now);
    call.lane = peer.tracks[rail].lane = ++peer.lanes_granted;
    grant(call, now);
}

}  // namespace ferry::wireup
