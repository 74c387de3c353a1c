// The life of a connection, from its dial or accept until it becomes a link or is hung up.
#include <algorithm>

#include "framework/wireup/switchboard.hpp"

namespace ferry::wireup {
namespace {

using Cause = Outcome::Cause;
using Event = Handshake::Event;

// An answer to a grant is late after this long, and four round trips.
constexpr Duration patience_with_a_grant = std::chrono::seconds(1);

// What an end tells the other, so that the leader knows whether a new link is called for.
Generation newest_dead(const Peer& peer) {
    const bool alive = peer.state == Peer::State::linked || peer.granting != 0;
    return peer.generation - (alive ? 1 : 0);
}

Refusal objection(const Peer& peer, const Carrier& carrier) {
    if (peer.state == Peer::State::ended) {
        return peer.ending == Peer::Ending::closed ? Refusal::closed : Refusal::given_up;
    }
    if (peer.withdrawn) return Refusal::closed;
    if (peer.shunned == &carrier) return Refusal::unusable;
    const bool fits = !peer.needs_stream || carrier.reach == Reach::network;
    return fits ? Refusal::none : Refusal::component;
}

}  // namespace

void Switchboard::dial(Peer& peer, const Route& route, Purpose purpose,
                       std::optional<std::size_t> runner, Time now) {
    const ConnectionId id = ++last_id_;
    const auto handshake = Handshake::dialing(
        settings_.self, *peer.record, route.carrier.name,
        {filler_between(settings_.self, *peer.record, settings_.nics), route.rail, purpose});
    const Call fresh{id, handshake, &peer, carrier_named(route.carrier.name), route, runner};
    Call& call = calls_.emplace(id, fresh).first->second;
    peer.connections.push_back(id);
    call_agenda_.set(
        id, now + (runner ? peer.race->time_to_connect(*runner) : settings_.patience.attempt()));
    if (const auto error = wires_.dial(id, route)) return fail(call, Outcome::of(error), now);
    if (route.carrier.reach == Reach::host) on_connected(id, now);
}

ConnectionId Switchboard::on_accepted(const std::optional<Address>& source, bool took_the_last,
                                      Time now) {
    if (strangers_.size() >= most_strangers) evict_stranger(now);
    const ConnectionId id = ++last_id_;
    calls_.emplace(id, Call{.id = id,
                            .handshake = Handshake::accepting(settings_.self),
                            .source = source,
                            .took_the_last = took_the_last});
    strangers_.insert(id);
    call_agenda_.set(id, now + settings_.patience.attempt());
    return id;
}

bool Switchboard::evict_stranger(Time now) {
    if (strangers_.empty()) return false;
    fail(calls_.at(*strangers_.begin()), {Cause::silent}, now);
    return true;
}

void Switchboard::on_connected(ConnectionId id, Time now) {
    Call& call = calls_.at(id);
    if (call.runner) call.peer->race->connected(*call.runner, now);
    say(call, call.handshake.say_hello(), now);
}

std::size_t Switchboard::wanted(ConnectionId id) const {
    const auto found = calls_.find(id);
    return found == calls_.end() ? 0 : found->second.handshake.wanted();
}

void Switchboard::on_bytes(ConnectionId id, Bytes bytes, Time now) {
    Call& call = calls_.at(id);
    switch (call.handshake.receive(bytes)) {
        case Event::incomplete: return;
        case Event::impostor:
            // A blank packet tells a ferry that has dialed the wrong process so, and nothing more.
            if (!call.route && call.handshake.wanted() == sizeof(Packet)) wires_.send(id, {});
            return fail(call, {Cause::impostor}, now);
        case Event::filler_follows:
            strangers_.erase(id);
            return call_agenda_.set(id, now + patience_with_filler(wires_.round_trip(id).recent));
        case Event::hello:
            strangers_.erase(id);
            return call.took_the_last ? refuse(call, Refusal::descriptors, now) : place(call, now);
        case Event::wait:
            call.told_to_wait = true;
            if (call.runner) call.peer->race->told_to_wait(*call.runner, now);
            return;
        case Event::refused: return on_refused(call, now);
        case Event::proven: return on_proven(call, now);
        case Event::granted: return confirm(call, now);
        case Event::confirmed: return on_confirmed(call, now);
        case Event::ready: return establish(call, now);
    }
}

void Switchboard::on_closed(ConnectionId id, std::error_code error, Time now) {
    fail(calls_.at(id), error ? Outcome::of(error) : Outcome{Cause::hung_up}, now);
}

// Finds whom a hello is from. A name that is not known to be the job's is never looked up.
void Switchboard::place(Call& call, Time now) {
    call.carrier = carrier_named(call.handshake.component());
    if (call.carrier == nullptr || (call.carrier->reach == Reach::network) != bool(call.source)) {
        return refuse(call, Refusal::component, now);
    }
    const Name name = call.handshake.dialer();
    if (const auto job = job_sizes_.find(name.job);
        job != job_sizes_.end() && name.rank < job->second) {
        if (name == settings_.self.name) return fail(call, {Cause::impostor}, now);
        call.peer = &peer_named(name);
        call.peer->connections.push_back(call.id);
        const bool is_over = call.peer->withdrawn || call.peer->state == Peer::State::ended;
        if (call.peer->record || is_over) return admit(call, now);
        peer_agenda_.set(call.peer, now);
    } else {
        unplaced_.insert(call.id);
        if (next_inquiry_ == never) next_inquiry_ = now;
    }
    if (std::exchange(call.told_to_wait, true)) return;
    if (say(call, call.handshake.say_wait(), now)) {
        call_agenda_.set(call.id, now + settings_.patience.outage);
    }
}

// Checks a hello against the record of the peer that it names, and challenges it.
void Switchboard::admit(Call& call, Time now) {
    const Peer& peer = *call.peer;
    if (const Refusal refusal = objection(peer, *call.carrier); refusal != Refusal::none) {
        return refuse(call, refusal, now);
    }
    const bool needs_rail =
        call.handshake.rail() != no_rail || call.handshake.purpose() != Purpose::link;
    if (needs_rail && call.handshake.rail() >= peer.tracks.size())
        return fail(call, {Cause::impostor}, now);
    // Before the challenge, since a leader that has dialed answers that with its grant.
    if (call.handshake.purpose() != Purpose::link && !has_use_for(call, now))
        return refuse(call, Refusal::superfluous, now);
    if (call.source && !peer.record->publishes(*call.source)) {
        if (settings_.strict_source) return refuse(call, Refusal::source, now);
        wires_.note_foreign_source(peer, *call.source);
    }
    say(call, call.handshake.say_challenge(peer.record->key, newest_dead(peer)), now);
}

// The leader alone picks among the connections, so crossed and repeated dials leave just one.
void Switchboard::on_proven(Call& call, Time now) {
    Peer& peer = *call.peer;
    call.told_to_wait = false;
    peer.history.was_reached |= call.route.has_value();
    if (call.runner) peer.race->answered(*call.runner, now);
    learn_of_host(call);
    settle_rail(peer, call.handshake.rail(), RailNews::fine);
    if (const Refusal refusal = objection(peer, *call.carrier); refusal != Refusal::none) {
        return refuse(call, refusal, now);
    }
    if (call.handshake.purpose() != Purpose::link) return on_rail_proven(call, now);
    const bool peer_lost_it = call.handshake.generation() >= peer.generation;
    if (leads(peer) && newest_dead(peer) != peer.generation && !peer_lost_it &&
        !is_grant_stuck(peer, now)) {
        return refuse(call, Refusal::superfluous, now);
    }
    if (call.route && !say(call, call.handshake.say_proof(newest_dead(peer)), now)) return;
    if (leads(peer)) grant(call, now);
}

void Switchboard::learn_of_host(Call& call) {
    Peer& peer = *call.peer;
    peer.host = &hosts_[peer.record->host];
    if (const RailNumber rail = call.handshake.rail(); rail != no_rail)
        peer.host->measured(peer.tracks[rail].rail.theirs.address,
                            wires_.round_trip(call.id).least);
}

// A path can fail between a grant and its answer, and TCP may not resend for long after its return.
// A connection that has been proven since then is the better bet.
bool Switchboard::is_grant_stuck(const Peer& peer, Time now) const {
    return peer.granting != 0 && peer.needs_stream &&
           now - calls_.at(peer.granting).spoke_at >
               patience_with_a_grant + 4 * wires_.round_trip(peer.granting).recent;
}

void Switchboard::on_refused(Call& call, Time now) {
    const Refusal refusal = call.handshake.refusal();
    // While there is a link, an end is learnt from that, after all that was sent on it.
    if (call.handshake.purpose() != Purpose::link) {
        if (refusal != Refusal::large_packets)
            settle_rail(*call.peer, call.handshake.rail(), RailNews::fine);
        return fail(call, Outcome::of(refusal), now);
    }
    if (refusal == Refusal::closed) return end(*call.peer, Peer::Ending::closed, now);
    if (refusal == Refusal::given_up) return end(*call.peer, Peer::Ending::given_up, now);
    fail(call, Outcome::of(refusal), now);
}

void Switchboard::grant(Call& call, Time now) {
    if (call.lane == 0) commit_to(call, call.peer->generation + 1, now);
    GreetingBytes greeting{};
    if (const auto error = wires_.greet(call.id, *call.carrier, true, greeting)) {
        return fail_to_join(call, error, now);
    }
    say(call,
        call.lane == 0 ? call.handshake.say_grant(Purpose::link, call.peer->generation, greeting)
                       : call.handshake.say_grant(Purpose::lane, call.lane, greeting),
        now);
}

void Switchboard::confirm(Call& call, Time now) {
    if (leads(*call.peer)) return fail(call, {Cause::impostor}, now);
    const Generation generation = call.handshake.generation();
    if (call.handshake.grants_lane()) {
        if (call.handshake.purpose() == Purpose::link) return fail(call, {Cause::impostor}, now);
        call.lane = call.peer->tracks[call.handshake.rail()].lane = generation;
    } else if (generation > call.peer->generation) {
        commit_to(call, generation, now);
    } else {
        return refuse(call, Refusal::superfluous, now);
    }
    GreetingBytes greeting{};
    std::error_code error = wires_.meet(call.id, *call.carrier, false, call.handshake.greeting());
    if (!error) error = wires_.greet(call.id, *call.carrier, false, greeting);
    if (error) return fail_to_join(call, error, now);
    if (!say(call, call.handshake.say_confirm(greeting), now)) return;
    // The leader writes into a channel as soon as it has said ready, and a channel has no replay.
    // So this end does not try another connection now. At the deadline it gives the peer up.
    if (!call.peer->needs_stream) call_agenda_.set(call.id, never);
}

void Switchboard::on_confirmed(Call& call, Time now) {
    if (const auto error = wires_.meet(call.id, *call.carrier, true, call.handshake.greeting())) {
        return fail_to_join(call, error, now);
    }
    if (say(call, call.handshake.say_ready(), now)) establish(call, now);
}

// This connection is to be the next link. So the other end has lost or left any earlier one, though
// this end may not have noticed; and should this connection fail too, the search goes on.
void Switchboard::commit_to(Call& call, Generation generation, Time now) {
    Peer& peer = *call.peer;
    if (peer.granting != 0) fail(calls_.at(peer.granting), Outcome::of(Refusal::superfluous), now);
    if (call.handshake.purpose() != Purpose::link)
        peer.main_rail = no_rail;  // That one has not failed.
    if (peer.state == Peer::State::linked) {
        // The data path has yet to say whether the old link worked. This call shows that sockets
        // do, and any other kind of link is taken to be like the last.
        const bool worked = peer.carrier->uses_socket || peer.carrier_failures == 0;
        replace_link(peer, {peer.generation, make_error_code(std::errc::connection_reset), worked},
                     now);
    }
    peer.history.link_is_kept = false;
    peer.generation = generation;
    peer.granting = call.id;
    peer.needs_stream = call.carrier->reach == Reach::network;
}

void Switchboard::establish(Call& call, Time now) {
    Peer& peer = *call.peer;
    const RailNumber rail = call.handshake.rail();
    settle_rail(peer, rail, RailNews::fine);
    if (rail != no_rail) peer.tracks[rail].entered_service(call.handshake.purpose(), now);
    if (const Generation lane = std::exchange(call.lane, 0)) {
        wires_.establish_lane(call.id, peer, {rail, lane});
        return forget(call);
    }
    if (const Carrier* before = std::exchange(peer.carrier, call.carrier); before != call.carrier) {
        peer.carrier_failures = 0;
        if (before != nullptr && before < call.carrier)
            wires_.note_fallback(peer, *before, *call.carrier);
    }
    peer.main_rail = call.carrier->uses_socket ? rail : no_rail;
    const std::optional<Address> address = call.route ? call.route->address : call.source;
    if (peer.needs_stream && address) peer.host->linked_at(*address);
    scout_from_new_link(peer, now);
    wires_.establish(call.id, peer);
    forget(call);
    enter(peer, Peer::State::linked, now);
}

void Switchboard::expire(Call& call, Time now) {
    if (call.handshake.state() == Handshake::State::connecting) {
        return fail(call, {Cause::no_answer}, now);
    }
    if (call.handshake.awaits_filler()) return refuse(call, Refusal::large_packets, now);
    fail(call, {call.told_to_wait ? Cause::parked : Cause::silent}, now);
}

// False if the call has failed, and is gone.
bool Switchboard::say(Call& call, const Packet& packet, Time now) {
    if (const auto error = wires_.send(call.id, packet)) {
        fail(call, Outcome::of(error), now);
        return false;
    }
    call.spoke_at = now;
    call_agenda_.set(call.id, now + settings_.patience.step(wires_.round_trip(call.id).recent));
    return true;
}

void Switchboard::refuse(Call& call, Refusal refusal, Time now) {
    wires_.send(call.id, call.handshake.say_refuse(refusal));
    fail(call, Outcome::of(refusal), now);
}

// The peer is told of what no other route would mend: a shortage here, or a component that cannot
// use its fabric.
void Switchboard::fail_to_join(Call& call, std::error_code error, Time now) {
    Outcome outcome = Outcome::of(error);
    if (!call.carrier->uses_socket) {
        outcome.refusal = Refusal::unusable;
    } else if (outcome.lacked_memory() || outcome.lacked_descriptors()) {
        outcome.refusal = outcome.lacked_memory() ? Refusal::memory : Refusal::descriptors;
    }
    if (outcome.refusal != Refusal::none)
        wires_.send(call.id, call.handshake.say_refuse(outcome.refusal));
    fail(call, outcome, now);
}

void Switchboard::fail(Call& call, const Outcome& outcome, Time now) {
    if (!call.route) {
        // A peer resets a dial that it turns out not to need.
        const bool was_withdrawn =
            call.handshake.has_heard_nothing() && outcome.error == std::errc::connection_reset;
        const bool is_stranger = call.handshake.is_anonymous() || outcome.cause == Cause::impostor;
        if (!was_withdrawn) wires_.note_turned_away(call.peer, is_stranger, call.source, outcome);
    } else {
        wires_.note_retry(*call.peer, *call.route, outcome);
        call.runner ? call.peer->race->failed(*call.runner, outcome, now)
                    : call.peer->tracks[call.route->rail].dial_failed(now);
    }
    if (call.peer != nullptr) {
        if (call.peer->granting == call.id && call.peer->history.was_linked)
            wires_.unlink(*call.peer);
        peer_agenda_.set(call.peer, now);
    }
    wires_.hang_up(call.id);
    forget(call);
}

void Switchboard::forget(Call& call) {
    const ConnectionId id = call.id;
    if (call.peer != nullptr) {
        std::erase(call.peer->connections, id);
        if (call.peer->granting == id) call.peer->granting = 0;
        if (call.route && !call.runner) call.peer->tracks[call.route->rail].dialing = false;
        if (call.lane != 0) {
            Generation& lane = call.peer->tracks[call.handshake.rail()].lane;
            if (lane == call.lane) lane = 0;
        }
    }
    strangers_.erase(id);
    unplaced_.erase(id);
    call_agenda_.set(id, never);
    calls_.erase(id);
}

const Carrier* Switchboard::carrier_named(const std::string& name) const {
    const auto found = std::find_if(settings_.carriers.begin(), settings_.carriers.end(),
                                    [&](const Carrier& carrier) { return carrier.name == name; });
    return found == settings_.carriers.end() ? nullptr : &*found;
}

}  // namespace ferry::wireup
