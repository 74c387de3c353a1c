// The life of a peer: fetching its record, racing its routes, and giving up.
#include <algorithm>

#include "framework/mca/words.hpp"
#include "framework/wireup/switchboard.hpp"

namespace ferry::wireup {
namespace {

using namespace std::chrono_literals;
using State = Peer::State;
using Ending = Peer::Ending;

// "Not there yet" is asked about again soon. A lookup that is not answered at all is repeated
// rarely, since the modex may be holding every one of them.
constexpr Duration first_lookup_pause = 2ms;
constexpr Duration longest_lookup_pause = 500ms;
constexpr Duration unanswered_lookup_pause = 5s;
// A spawned job dials its parent within moments of the parent's learning of it.
constexpr Duration inquiry_pause = 20ms;

// Each takes the device about a second to give up on. Fewer would leave RDMA for a passing fault.
constexpr unsigned failures_that_shun_a_carrier = 3;

// Among the routes of each carrier, by what is known of the host and of the rails to this peer.
void reorder(std::vector<Route>& routes, const Peer& peer, const KnownHost* host, Time now) {
    std::vector<Rail> rails;
    for (const Track& track : peer.tracks) rails.push_back(track.rail);
    for (auto first = routes.begin(); first != routes.end();) {
        const auto last = std::find_if(first, routes.end(), [&](const Route& route) {
            return route.carrier.name != first->carrier.name;
        });
        if (host != nullptr) host->reorder({first, last}, rails);
        std::stable_partition(first, last, [&](const Route& route) {
            return route.rail == no_rail || !peer.tracks[route.rail].is_barred(now);
        });
        first = last;
    }
}

}  // namespace

Switchboard::Switchboard(Settings settings, Wires& wires)
    : settings_(std::move(settings)), wires_(wires), seeds_(settings_.seed) {}

void Switchboard::add_job(const std::string& job, std::uint32_t size, Time now) {
    job_sizes_[job] = std::max(job_sizes_[job], size);
    for (const ConnectionId id : std::exchange(unplaced_, {})) place(calls_.at(id), now);
}

void Switchboard::connect(const Name& name, Time now) {
    Peer& peer = peer_named(name);
    if (peer.state != State::idle) return;
    peer.history = {.since = now};
    seek_link(peer, now);
}

void Switchboard::link_broke(const Name& name, const Break& broke, Time now) {
    Peer& peer = peer_named(name);
    judge_carrier(peer, broke.worked, now);  // Also if the peer's dial has beaten this news here.
    if (broke.generation != peer.generation) return;
    if (peer.state == State::linked) {
        replace_link(peer, broke, now);
    } else if (std::exchange(peer.history.link_is_kept, false)) {
        peer.broke_with = broke.error;
        peer.history.was_reset = !is_stall(broke.error);
        peer_agenda_.set(&peer, now);
    }
}

void Switchboard::link_stalled(const Name& name, const Break& stall, Time now) {
    Peer& peer = peer_named(name);
    if (peer.state != State::linked || stall.generation != peer.generation) return;
    peer.history.link_is_kept = true;
    peer.history.has_worked |= stall.worked;
    replace_link(peer, stall, now);
}

void Switchboard::link_recovered(const Name& name, Generation generation, Time now) {
    Peer& peer = peer_named(name);
    if (peer.state != State::dialing || generation != peer.generation) return;
    peer.history.link_is_kept = false;
    peer.history.futile_links = 0;
    peer.history.has_worked = true;
    settle_rail(peer, peer.main_rail, RailNews::fine);
    enter(peer, State::linked, now);
}

void Switchboard::judge_carrier(Peer& peer, bool worked, Time now) const {
    peer.carrier_failures = worked ? 0 : peer.carrier_failures + 1;
    if (worked) {
        peer.shunned = nullptr;
        peer.history.futile_links = 0;
        peer.history.has_worked = true;
    }
    const bool time_is_short =
        peer.carrier_failures > 1 && now - peer.history.since > settings_.patience.attempt();
    if (peer.carrier_failures < failures_that_shun_a_carrier && !time_is_short) return;
    // An earlier carrier has had its turn.
    const auto could_take_over = [&](const Carrier& each) {
        return &each > peer.carrier && each.reach == Reach::network &&
               mca::contains(peer.record->components, each.name);
    };
    if (std::ranges::any_of(settings_.carriers, could_take_over)) peer.shunned = peer.carrier;
}

void Switchboard::replace_link(Peer& peer, const Break& broke, Time now) {
    // Links that are made and carry nothing do not put the deadline off.
    if (broke.worked || now - peer.linked_at > settings_.patience.connect) {
        peer.history.since = now;
        peer.history.futile_links = 0;
    } else if (peer.history.futile_links++ == 0) {
        peer.history.since = now;
    }
    peer.history.was_linked = true;
    peer.history.was_reset = !is_stall(broke.error);
    peer.broke_with = broke.error;
    take_out_of_service(peer, peer.main_rail, is_stall(broke.error), now);
    seek_link(peer, now);
}

void Switchboard::session_ended(const Name& name, bool cleanly, Time now) {
    Peer& peer = peer_named(name);
    peer.ending = cleanly ? Ending::closed : Ending::given_up;
    enter(peer, State::ended, now);
}

void Switchboard::close(const std::vector<Name>& needed, Time now) {
    closing_ = true;
    for (auto& [name, peer] : peers_) {
        close_rails(peer, peer.state != State::linked, now);
        if (peer.state == State::linked || peer.state == State::ended || peer.history.was_linked)
            continue;
        peer.withdrawn = !std::ranges::binary_search(needed, name);
        // A link that is all but made is finished, and then closed like any other.
        if (peer.withdrawn && peer.granting != 0)
            call_agenda_.set(peer.granting, now + settings_.patience.attempt());
        peer_agenda_.set(&peer, now);
    }
}

bool Switchboard::is_settled() const noexcept {
    return closing_ && std::ranges::none_of(calls_, [](const auto& entry) {
               const Peer* peer = entry.second.peer;
               return peer != nullptr && peer->withdrawn && peer->granting != 0;
           });
}

void Switchboard::on_record(const Name& name, Bytes record, Time now) {
    Peer& peer = peer_named(name);
    if (peer.record || peer.state == State::ended) return;
    if (record.empty()) {
        const Duration pause = first_lookup_pause * (1 << std::min(peer.lookups, 10U));
        peer.next_lookup = std::min(peer.next_lookup, now + std::min(pause, longest_lookup_pause));
        return attend(peer, now);
    }
    peer.record = Record::decode(record);
    if (!peer.record || peer.record->name != name) {
        peer.record.reset();
        return end(peer, Ending::bad_record, now);
    }
    peer.next_lookup = never;
    for (const Rail& rail : pair_rails(settings_.self, *peer.record))
        peer.tracks.emplace_back(rail, settings_.patience);
    for (const ConnectionId id : std::vector(peer.connections)) admit(calls_.at(id), now);
    if (peer.state == State::fetching) seek_link(peer, now);
}

Time Switchboard::next_event() const noexcept {
    return std::min({peer_agenda_.next(), call_agenda_.next(), next_inquiry_});
}

void Switchboard::on_time(Time now) {
    while (const auto id = call_agenda_.take_due(now)) expire(calls_.at(*id), now);
    while (const auto peer = peer_agenda_.take_due(now)) attend(**peer, now);
    if (now >= next_inquiry_) inquire_about_jobs(now);
}

void Switchboard::inquire_about_jobs(Time now) {
    std::set<std::string> jobs;
    for (const ConnectionId id : unplaced_) jobs.insert(calls_.at(id).handshake.dialer().job);
    for (const std::string& job : jobs) wires_.inquire_about(job);
    next_inquiry_ = jobs.empty() ? never : now + inquiry_pause;
}

Peer& Switchboard::peer_named(const Name& name) {
    return peers_.try_emplace(name, Peer{.name = name, .withdrawn = closing_}).first->second;
}

// If so, it is worth waiting for, though there is no route from here.
bool Switchboard::may_dial_us(const Peer& peer) const {
    const auto is_shared = [&](const Carrier& carrier) {
        return carrier.reach == Reach::network &&
               mca::contains(peer.record->components, carrier.name);
    };
    const auto is_ours_alone = [&](const PublishedAddress& ours) {
        return !ours.address.is_loopback() && !peer.record->publishes(ours.address);
    };
    return peer.history.was_linked ||
           (std::ranges::any_of(settings_.carriers, is_shared) &&
            std::ranges::any_of(settings_.self.addresses, is_ours_alone));
}

void Switchboard::seek_link(Peer& peer, Time now) {
    if (!peer.record) return enter(peer, State::fetching, now);
    std::vector<Route> routes =
        rank_routes(settings_.carriers, settings_.nics, settings_.self, *peer.record);
    std::erase_if(routes, [&](const Route& route) {
        return (peer.needs_stream && route.carrier.reach != Reach::network) ||
               (peer.shunned != nullptr && route.carrier.name == peer.shunned->name);
    });
    const auto host = hosts_.find(peer.record->host);
    reorder(routes, peer, host == hosts_.end() ? nullptr : &host->second, now);
    if (routes.empty() && !may_dial_us(peer)) return end(peer, Ending::no_route, now);
    peer.race.emplace(routes, settings_.patience, peer.history, now, seeds_());
    enter(peer, State::dialing, now);
}

// The one place where a peer's state changes.
void Switchboard::enter(Peer& peer, State state, Time now) {
    if (state == State::ended)
        close_rails(peer, peer.ending != Ending::closed || peer.state != State::linked, now);
    peer.state = state;
    if (state == State::linked) {
        peer.linked_at = now;
        // Its rails could not be dialed meanwhile, and a long wait has used up the connect timeout.
        for (Track& track : peer.tracks) track.restart_outage(now);
        if (!peer.history.has_worked && peer.race && peer.race->has_outlasted_silence())
            peer.history.futile_links = 0;
        peer.withdrawn = false;  // The session will close it in good order.
    }
    if (state == State::linked || state == State::ended) {
        peer.race.reset();
        if (std::exchange(peer.is_overdue, false)) wires_.note_overdue(peer);
        // Inbound calls may stay: one could be the peer's answer to a break that is news here. So
        // may scouts.
        for (const ConnectionId id : std::vector(peer.connections)) {
            Call& call = calls_.at(id);
            if (!call.runner && state == State::linked) continue;
            wires_.hang_up(id);
            forget(call);
        }
    }
    peer_agenda_.set(&peer, now);
}

void Switchboard::end(Peer& peer, Ending ending, Time now) {
    peer.ending = ending;
    wires_.give_up(peer);
    enter(peer, State::ended, now);
}

// Returns when to come back.
Time Switchboard::attend_to_race(Peer& peer, Time now) {
    Race& race = *peer.race;
    const auto host = hosts_.find(peer.record->host);
    peer.history.host_was_reached =
        peer.record->host == settings_.self.host || host != hosts_.end();
    if (host != hosts_.end()) peer.history.known_address = host->second.last_link();
    race.update(peer.history);
    if (race.is_lost(now)) {
        // A stream that is all but made gets to finish, within the time of its own call.
        if (!peer.needs_stream || peer.granting == 0)
            end(peer, race.runners().empty() ? Ending::no_route : Ending::no_link, now);
        return never;
    }
    while (const auto runner = race.start_next(now)) {
        drop_newer_attempts(peer, *runner);
        dial(peer, race.runners()[*runner].route, Purpose::link, runner, now);
    }
    const Time overdue = peer.history.since + settings_.patience.connect;
    if (now < overdue) return std::min(race.next_event(), overdue);
    // Links that carry nothing end one race after another, within one wait.
    if (race.will_wait(now) && std::exchange(peer.last_overdue, overdue) != overdue) {
        peer.is_overdue = true;
        wires_.note_overdue(peer);
    }
    return race.next_event();
}

// The oldest stays, in case the path or the peer is only slow.
void Switchboard::drop_newer_attempts(Peer& peer, std::size_t runner) {
    bool is_oldest = true;
    for (const ConnectionId id : std::vector(peer.connections)) {
        Call& call = calls_.at(id);
        if (call.runner != runner || id == peer.granting || std::exchange(is_oldest, false))
            continue;
        wires_.hang_up(id);
        forget(call);
    }
}

// Does what is due for the peer, and works out when to come back.
void Switchboard::attend(Peer& peer, Time now) {
    if (peer.withdrawn && peer.granting == 0 && peer.state != State::ended)
        return end(peer, Ending::closed, now);
    Time next = never;
    if (peer.state == State::fetching) {
        next = peer.history.since + settings_.patience.connect;
        if (now >= next) return end(peer, Ending::no_record, now);
    }
    if (!peer.record && (peer.state == State::fetching || !peer.connections.empty())) {
        if (peer.next_lookup == never || now >= peer.next_lookup) {
            ++peer.lookups;
            peer.next_lookup =
                now + std::min(unanswered_lookup_pause, settings_.patience.attempt());
            wires_.look_up(peer.name);
        }
        next = std::min(next, peer.next_lookup);
    }
    if (peer.state == State::dialing) next = attend_to_race(peer, now);
    if (peer.state == State::linked) next = attend_to_rails(peer, now);
    peer_agenda_.set(&peer, next);
}

}  // namespace ferry::wireup
