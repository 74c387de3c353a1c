// The life cycle of a peer: fetching its record, dialing its routes, reconnecting, and giving up.
#include <algorithm>

#include "framework/wireup/connection_manager.hpp"

namespace ferry::wireup {
namespace {

using namespace std::chrono_literals;
using State = Peer::State;
using Ending = Peer::Ending;

// A lookup that finds no record is repeated soon. One that is not answered at all is repeated
// rarely, since the modex may be queueing every request.
constexpr Duration first_lookup_pause = 2ms;
constexpr Duration longest_lookup_pause = 500ms;
constexpr Duration unanswered_lookup_pause = 5s;
// A spawned job dials its parent within moments of the parent's learning of it.
constexpr Duration inquiry_pause = 20ms;

// An RDMA link takes about a second to fail. With a lower limit, a transient fault would disable
// the transport.
constexpr unsigned failures_that_disable_a_transport = 3;

}  // namespace

ConnectionManager::ConnectionManager(CmSettings settings, CmIo& io)
    : settings_(std::move(settings)), io_(io), seeds_(settings_.seed) {}

void ConnectionManager::execute(const CmCommand& command, Time now) {
    std::visit(
        [&](const auto& what) {
            if constexpr (requires { this->on_command(command.peer, what, now); }) {
                on_command(command.peer, what, now);
            } else {
                on_command(peer_named(command.peer), what, now);
            }
        },
        command.what);
}

void ConnectionManager::on_command(const Name& name, CmCommand::AddJob job, Time now) {
    jobs_.add(name.job, job.size);
    for (const ConnectionId id : std::exchange(awaiting_job_, {}))
        identify(connections_.at(id), now);
}

void ConnectionManager::on_command(const Name& /*none*/, const CmCommand::StartSurvey& start,
                                   Time now) {
    surveys_.emplace_back(start.survey)->start(now, start.timeout);
}

void ConnectionManager::on_command(Peer& peer, CmCommand::Connect /*command*/, Time now) {
    if (peer.state != State::idle && peer.state != State::suspended) return;
    peer.history.since = now;
    seek_link(peer, now);
}

void ConnectionManager::on_command(Peer& peer, const CmCommand::LinkBroke& broke, Time now) {
    // These count even if the peer has already replaced the link.
    note_fabric_fault(peer, peer.rails.main_rail(), broke.cause.error);
    update_transport_health(peer, broke.cause.worked, now);
    if (broke.generation != peer.generation) return;
    if (peer.state == State::linked) {
        io_.report_break(peer, broke.cause);
        replace_link(peer, broke.cause, now);
    } else if (std::exchange(peer.history.link_is_stalled, false)) {
        peer.broke_with = broke.cause.error;
        peer.history.was_reset = !is_stall(broke.cause.error);
        peer_timers_.set(&peer, now);
    }
}

void ConnectionManager::on_command(Peer& peer, const CmCommand::LinkStalled& stalled, Time now) {
    if (peer.state != State::linked || stalled.generation != peer.generation) return;
    peer.history.link_is_stalled = true;
    peer.history.carried_data |= stalled.cause.worked;
    io_.report_break(peer, stalled.cause);
    replace_link(peer, stalled.cause, now);
}

void ConnectionManager::on_command(Peer& peer, CmCommand::LinkRecovered recovered, Time now) {
    if (peer.state != State::dialing || recovered.generation != peer.generation) return;
    peer.history.link_is_stalled = false;
    peer.history.failed_links = 0;
    peer.history.carried_data = true;
    peer.rails.mark_up(peer.rails.main_rail());
    io_.report_recovered(peer);
    enter(peer, State::linked, now);
}

void ConnectionManager::on_command(Peer& peer, CmCommand::ProbeRails probe, Time now) {
    peer.rails.probe(probe.wanted_lanes, now);
    peer_timers_.set(&peer, now);
}

void ConnectionManager::on_command(Peer& peer, CmCommand::LaneEnded ended, Time now) {
    note_fabric_fault(peer, ended.lane.rail, ended.error);
    peer.rails.on_lane_ended(ended.lane, ended.error, now);
    peer_timers_.set(&peer, now);
}

void ConnectionManager::update_transport_health(Peer& peer, bool worked, Time now) const {
    peer.transport_failures = worked ? 0 : peer.transport_failures + 1;
    if (worked) {
        if (peer.disabled != fabric()) peer.disabled = nullptr;
        peer.history.failed_links = 0;
        peer.history.carried_data = true;
    }
    const bool time_is_short =
        peer.transport_failures > 1 && now - peer.history.since > settings_.timeouts.attempt();
    if (peer.transport_failures >= failures_that_disable_a_transport || time_is_short)
        disable(peer, *peer.transport);
}

void ConnectionManager::replace_link(Peer& peer, const LinkBreak& broke, Time now) {
    // A link that carried nothing does not extend the deadline.
    if (broke.worked || now - peer.linked_at > settings_.timeouts.connect) {
        peer.history.since = now;
        peer.history.failed_links = 0;
    } else if (peer.history.failed_links++ == 0) {
        peer.history.since = now;
    }
    peer.history.was_linked = true;
    peer.history.was_reset = !is_stall(broke.error);
    peer.broke_with = broke.error;
    peer.rails.on_main_link_lost(is_stall(broke.error), now);
    seek_link(peer, now);
}

void ConnectionManager::on_command(Peer& peer, CmCommand::SessionEnded ended, Time now) {
    peer.ending = ended.cleanly ? Ending::closed : Ending::given_up;
    enter(peer, State::ended, now);
}

void ConnectionManager::on_command(const Name& /*none*/, const CmCommand::Close& close, Time now) {
    closing_ = true;
    for (auto& [name, peer] : peers_) {
        peer.rails.close(peer.state != State::linked, now);
        if (peer.state == State::linked || peer.state == State::ended || peer.history.was_linked)
            continue;
        peer.connect_cancelled = !std::ranges::binary_search(close.needed, name);
        // A link that has been granted is completed, and then closed like any other.
        if (peer.connect_cancelled && peer.granted_connection != 0)
            connection_timers_.set(peer.granted_connection, now + settings_.timeouts.attempt());
        peer_timers_.set(&peer, now);
    }
}

bool ConnectionManager::is_close_done() const noexcept {
    return closing_ && std::ranges::none_of(connections_, [](const auto& entry) {
               const Peer* peer = entry.second.peer;
               return peer != nullptr && peer->connect_cancelled && peer->granted_connection != 0;
           });
}

void ConnectionManager::on_command(Peer& peer, const CmCommand::RecordArrived& arrived, Time now) {
    if (peer.record || peer.state == State::ended) return;
    if (arrived.record.empty()) {
        const Duration pause =
            exponential_backoff(first_lookup_pause, peer.lookups, longest_lookup_pause);
        peer.next_lookup = std::min(peer.next_lookup, now + pause);
        return service(peer, now);
    }
    std::optional<net::ModexRecord> record = net::ModexRecord::decode(arrived.record);
    if (!record || record->name != peer.name) return give_up(peer, Ending::bad_record, now);
    adopt_record(peer, std::move(*record), now);
}

// The only dials that can be under way are introductions, which are no longer needed.
void ConnectionManager::adopt_record(Peer& peer, net::ModexRecord record, Time now) {
    peer.record = std::move(record);
    peer.needs_introduction = false;
    peer.next_lookup = never;
    peer.rails.start(find_rails(peer), settings_.timeouts,
                     [this, &peer](const net::Rail& rail, RailEvent event) {
                         io_.report_rail(peer, rail, event);
                     });
    for (const ConnectionId id : std::vector(peer.connections)) {
        PendingConnection& conn = connections_.at(id);
        conn.route ? hang_up(conn) : admit(conn, now);
    }
    if (peer.state == State::fetching || peer.state == State::dialing) seek_link(peer, now);
}

Time ConnectionManager::next_event() const noexcept {
    return std::min({peer_timers_.next(), connection_timers_.next(), next_inquiry_, next_survey_,
                     next_suspension_});
}

void ConnectionManager::on_time(Time now) {
    while (const auto id = connection_timers_.take_due(now)) expire(connections_.at(*id), now);
    while (const auto peer = peer_timers_.take_due(now)) service(**peer, now);
    if (now >= next_suspension_) serve_queue(now);
    if (now >= next_inquiry_) inquire_about_jobs(now);
    next_survey_ = never;
    std::erase_if(surveys_, [&](const auto& survey) { return service(*survey, now); });
}

void ConnectionManager::inquire_about_jobs(Time now) {
    std::set<std::string> jobs;
    for (const ConnectionId id : awaiting_job_)
        jobs.insert(connections_.at(id).handshake.dialer().job);
    for (const std::string& job : jobs) io_.inquire_about(job);
    next_inquiry_ = jobs.empty() ? never : now + inquiry_pause;
}

Peer& ConnectionManager::peer_named(const Name& name) {
    return peers_.try_emplace(name, Peer{.name = name, .connect_cancelled = closing_})
        .first->second;
}

// A peer that could dial this process is worth waiting for, even with no route from here.
bool ConnectionManager::may_dial_us(const Peer& peer) const {
    const auto is_shared = [&](const net::Transport& transport) {
        return transport.shares_network_with(*peer.record);
    };
    const auto is_ours_alone = [&](const net::PublishedAddress& ours) {
        return !ours.address.is_loopback() && !peer.record->publishes(ours.address);
    };
    return peer.history.was_linked ||
           (std::ranges::any_of(settings_.transports, is_shared) &&
            std::ranges::any_of(settings_.self.addresses, is_ours_alone));
}

void ConnectionManager::seek_link(Peer& peer, Time now) {
    if (!peer.record) return enter(peer, State::fetching, now);
    std::vector<net::Route> routes =
        peer.needs_introduction
            ? introduction_routes(*peer.record)
            : net::rank_routes(settings_.transports, settings_.nics, settings_.self, *peer.record);
    std::erase_if(routes, [&](const net::Route& route) {
        return (peer.needs_stream && route.transport.reach != Reach::network) ||
               (peer.disabled != nullptr && route.transport.name == peer.disabled->name);
    });
    const auto host = hosts_.find(peer.record->host);
    peer.rails.reorder(routes, host == hosts_.end() ? nullptr : &host->second, now);
    if (routes.empty() && !may_dial_us(peer)) return give_up(peer, Ending::no_route, now);
    peer.dialer.emplace(routes, settings_.timeouts, peer.history, std::max(now, peer.first_dial),
                        seeds_());
    enter(peer, State::dialing, now);
}

// The one place where a peer's state changes.
void ConnectionManager::enter(Peer& peer, State state, Time now) {
    if (state == State::ended)
        peer.rails.close(peer.ending != Ending::closed || peer.state != State::linked, now);
    if (peer.transport != nullptr && peer.transport->reach == Reach::network)
        network_links_ = network_links_ - (peer.state == State::linked ? 1 : 0) +
                         (state == State::linked ? 1 : 0);
    peer.state = state;
    if (state == State::linked) {
        peer.linked_at = now;
        // No rail was probed while the peer had no link, so that time must not count against them.
        peer.rails.restart_outages(now);
        if (!peer.history.carried_data && peer.dialer && peer.dialer->had_outage())
            peer.history.failed_links = 0;
        peer.connect_cancelled = false;  // The session will close it in good order.
    }
    if (state == State::linked || state == State::ended) {
        peer.dialer.reset();
        if (std::exchange(peer.is_overdue, false)) io_.report_overdue(peer);
        // Accepted connections stay, since one could be the peer's response to a break that this
        // end has not seen yet. Rail probes stay too.
        for (const ConnectionId id : std::vector(peer.connections)) {
            PendingConnection& conn = connections_.at(id);
            if (conn.candidate || state == State::ended) hang_up(conn);
        }
    }
    peer_timers_.set(&peer, now);
}

void ConnectionManager::give_up(Peer& peer, Ending ending, Time now) {
    peer.ending = ending;
    io_.give_up(peer);
    enter(peer, State::ended, now);
}

// Starts the attempts that are due, or gives the peer up. Returns when to call again.
Time ConnectionManager::service_dialer(Peer& peer, Time now) {
    Dialer& dialer = *peer.dialer;
    const auto host = hosts_.find(peer.record->host);
    peer.history.host_was_reached =
        peer.record->host == settings_.self.host || host != hosts_.end();
    if (host != hosts_.end()) peer.history.known_address = host->second.last_link();
    dialer.update(peer.history);
    if (queue_for_room(peer, now)) return never;
    if (dialer.is_lost(now)) {
        // A stream that has been granted may finish its handshake, within its own timeout.
        if (!peer.needs_stream || peer.granted_connection == 0)
            give_up(peer, dialer.candidates().empty() ? Ending::no_route : Ending::no_link, now);
        return never;
    }
    while (const auto candidate = dialer.start_next(now)) {
        drop_newer_attempts(peer, *candidate);
        dial(peer, dialer.candidates()[*candidate].route,
             peer.needs_introduction ? Purpose::introduction : Purpose::main_link, candidate, now);
    }
    // If its links have only ever failed, an attempt that is under way at the deadline looks like
    // an outage, and usually ends in one more such link.
    const bool may_be_lost_soon = !peer.history.carried_data && peer.history.failed_links > 0;
    const Time overdue = peer.history.since + settings_.timeouts.connect +
                         (may_be_lost_soon ? settings_.timeouts.attempt() : Duration());
    if (now < overdue) return std::min(dialer.next_event(), overdue);
    // Each link that carries nothing starts a new Dialer, but the wait is reported only once.
    if (dialer.will_wait(now) && std::exchange(peer.last_overdue, overdue) != overdue) {
        peer.is_overdue = true;
        io_.report_overdue(peer);
    }
    return dialer.next_event();
}

Time ConnectionManager::service_rails(Peer& peer, Time now) {
    if (!peer.transport->capabilities.stripes && peer.transport != fabric()) {
        peer.rails.forget_outages();
        return never;
    }
    return peer.rails.service(now, [&](RailNumber rail, Purpose purpose) {
        if (peer.rails.is_on_fabric(rail)) return dial_fabric_rail(peer, rail, purpose, now);
        dial(peer, net::route_along(peer.rails[rail], rail, *peer.transport, *peer.record), purpose,
             std::nullopt, now);
    });
}

// The oldest attempt on the route stays, in case the path or the peer is only slow.
void ConnectionManager::drop_newer_attempts(Peer& peer, std::size_t candidate) {
    bool is_oldest = true;
    for (const ConnectionId id : std::vector(peer.connections)) {
        PendingConnection& conn = connections_.at(id);
        if (conn.candidate == candidate && id != peer.granted_connection &&
            !std::exchange(is_oldest, false))
            hang_up(conn);
    }
}

// Does what is due for the peer, and works out when to come back.
void ConnectionManager::service(Peer& peer, Time now) {
    if (peer.connect_cancelled && peer.granted_connection == 0 && peer.state != State::ended)
        return give_up(peer, Ending::closed, now);
    Time next = never;
    if (peer.state == State::fetching) {
        next = peer.history.since + settings_.timeouts.connect;
        if (now >= next) return give_up(peer, Ending::no_record, now);
    }
    if (!peer.record && (peer.state == State::fetching || !peer.connections.empty())) {
        if (peer.next_lookup == never || now >= peer.next_lookup) {
            ++peer.lookups;
            peer.next_lookup =
                now + std::min(unanswered_lookup_pause, settings_.timeouts.attempt());
            io_.look_up(peer.name);
        }
        next = std::min(next, peer.next_lookup);
    }
    if (peer.state == State::dialing) next = service_dialer(peer, now);
    if (peer.state == State::linked) next = service_rails(peer, now);
    if (peer.state == State::suspended) next = service_suspended(peer, now);
    peer_timers_.set(&peer, next);
}

}  // namespace ferry::wireup
