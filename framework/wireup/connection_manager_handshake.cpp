// A pending connection, from its connect or accept until it becomes a link or is closed.
#include <algorithm>

#include "framework/wireup/connection_manager.hpp"

namespace ferry::wireup {
namespace {

using Cause = Outcome::Cause;

// A grant counts as stuck after this time plus four round trips.
constexpr Duration grant_timeout = std::chrono::seconds(1);
// More would delay the hellos of those before them, until their peers dropped them.
constexpr unsigned survey_dials_at_once = 32;

// The newest generation that is known to be dead. Each end sends it, so that the leader knows
// whether a new link is needed.
Generation newest_dead(const Peer& peer) {
    const bool alive = peer.state == Peer::State::linked || peer.granted_connection != 0;
    return peer.generation - (alive ? 1 : 0);
}

RejectReason reason_to_reject(const Peer& peer, const net::Transport& transport, Purpose purpose) {
    if (peer.state == Peer::State::ended) {
        return peer.ending == Peer::Ending::closed ? RejectReason::closed : RejectReason::given_up;
    }
    if (peer.connect_cancelled) return RejectReason::closed;
    if (peer.disabled == &transport && purpose == Purpose::main_link) return RejectReason::unusable;
    const bool fits = !peer.needs_stream || transport.reach == Reach::network;
    return fits ? RejectReason::none : RejectReason::component;
}

}  // namespace

Outcome ConnectionManager::PendingConnection::stage() const noexcept {
    if (handshake.state() == Handshake::State::connecting) return {Cause::no_answer};
    return {told_to_wait ? Cause::told_to_wait : Cause::silent};
}

ConnectionManager::PendingConnection& ConnectionManager::add_outbound(const net::ModexRecord& peer,
                                                                      const net::Route& route,
                                                                      Purpose purpose) {
    const ConnectionId id = ++last_id_;
    const auto handshake = Handshake::dialing(
        settings_.self, peer, route.transport.name,
        {padding_between(settings_.self, peer, settings_.nics), route.rail, purpose});
    const PendingConnection fresh{id, handshake, nullptr, transport_named(route.transport.name),
                                  route};
    return connections_.emplace(id, fresh).first->second;
}

// Returns false if it has failed at once, in which case `conn` has been destroyed.
bool ConnectionManager::connect(PendingConnection& conn, Duration timeout, Time now) {
    connection_timers_.set(conn.id, now + timeout);
    const std::error_code error = io_.dial(conn.id, *conn.route);
    if (error) close_failed(conn, Outcome::of(error), now);
    return !error;
}

void ConnectionManager::dial(Peer& peer, const net::Route& route, Purpose purpose,
                             std::optional<std::size_t> candidate, Time now) {
    PendingConnection& conn = add_outbound(*peer.record, route, purpose);
    conn.peer = &peer;
    conn.candidate = candidate;
    peer.connections.push_back(conn.id);
    const Duration timeout =
        candidate ? peer.dialer->time_to_connect(*candidate) : settings_.timeouts.attempt();
    if (connect(conn, timeout, now) && route.transport.reach == Reach::host)
        on_connected(conn.id, now);
}

// Dials some of the survey's probes. True once it is over.
bool ConnectionManager::service(Survey& survey, Time now) {
    for (unsigned dials = 0; dials < survey_dials_at_once; ++dials) {
        Survey::Probe* probe = survey.start_next(now);
        if (probe == nullptr) break;
        PendingConnection& conn = add_outbound(probe->peer, probe->route, Purpose::main_link);
        conn.probe = probe;
        probe->connection = conn.id;
        // Half of the descriptors are left for connections from peers that are surveying too.
        if (connect(conn, Survey::min_connect_time, now) && !io_.can_spare_descriptor(conn.id))
            survey.limit_connections();
    }
    if (!survey.is_over(now)) {
        next_survey_ = std::min(next_survey_, survey.next_event(now));
        return false;
    }
    for (const Survey::Probe& probe : survey.probes()) {
        if (const auto conn = connections_.find(probe.connection); conn != connections_.end())
            close_failed(conn->second, conn->second.stage(), now);
    }
    survey.finished.set_value();
    return true;
}

ConnectionId ConnectionManager::on_accepted(const std::optional<net::Address>& source,
                                            bool took_last_descriptor, Time now) {
    if (awaiting_hello_.size() >= max_strangers) evict_stranger(now);
    const ConnectionId id = ++last_id_;
    connections_.emplace(id, PendingConnection{.id = id,
                                               .handshake = Handshake::accepting(settings_.self),
                                               .source = source,
                                               .took_last_descriptor = took_last_descriptor});
    awaiting_hello_.insert(id);
    connection_timers_.set(id, now + settings_.timeouts.attempt());
    return id;
}

bool ConnectionManager::evict_stranger(Time now) {
    if (awaiting_hello_.empty()) return false;
    close_failed(connections_.at(*awaiting_hello_.begin()), {Cause::silent}, now);
    return true;
}

void ConnectionManager::on_connected(ConnectionId id, Time now) {
    PendingConnection& conn = connections_.at(id);
    if (conn.candidate) conn.peer->dialer->connected(*conn.candidate, now);
    if (conn.handshake.purpose() == Purpose::introduction) return send_introduction(conn, now);
    send(conn, conn.handshake.make_hello(), now);
}

std::size_t ConnectionManager::wanted(ConnectionId id) const {
    const auto found = connections_.find(id);
    return found == connections_.end() ? 0 : found->second.handshake.wanted();
}

void ConnectionManager::on_bytes(ConnectionId id, Bytes bytes, Time now) {
    PendingConnection& conn = connections_.at(id);
    switch (conn.handshake.receive(bytes)) {
        case Handshake::Event::incomplete: return;
        case Handshake::Event::bad_handshake:
            // From a blank packet, the dialer learns only that it has reached the wrong process.
            if (!conn.route && conn.handshake.wanted() == sizeof(Packet)) io_.send(id, {}, {});
            return close_failed(conn, {Cause::bad_handshake}, now);
        case Handshake::Event::padding_follows:
            awaiting_hello_.erase(id);
            return connection_timers_.set(id, now + padding_timeout(io_.round_trip(id).recent));
        case Handshake::Event::hello:
            awaiting_hello_.erase(id);
            return conn.took_last_descriptor ? reject(conn, RejectReason::descriptors, now)
                                             : identify(conn, now);
        case Handshake::Event::wait:
            conn.told_to_wait = true;
            if (conn.candidate) conn.peer->dialer->told_to_wait(*conn.candidate, now);
            return;
        case Handshake::Event::rejected: return on_rejected(conn, now);
        case Handshake::Event::authenticated: return on_authenticated(conn, now);
        case Handshake::Event::granted: return confirm(conn, now);
        case Handshake::Event::confirmed: return on_confirmed(conn, now);
        case Handshake::Event::ready: return establish(conn, now);
    }
}

void ConnectionManager::on_closed(ConnectionId id, std::error_code error, Time now) {
    close_failed(connections_.at(id), error ? Outcome::of(error) : Outcome{Cause::hung_up}, now);
}

// Finds the peer that a hello names. A name outside the added jobs is never looked up in the modex.
void ConnectionManager::identify(PendingConnection& conn, Time now) {
    if (conn.handshake.purpose() == Purpose::introduction) return answer_introduction(conn, now);
    conn.transport = transport_named(conn.handshake.component());
    if (conn.transport == nullptr ||
        (conn.transport->reach == Reach::network) != bool(conn.source)) {
        return reject(conn, RejectReason::component, now);
    }
    const Name name = conn.handshake.dialer();
    if (jobs_.contains(name)) {
        if (name == settings_.self.name) return close_failed(conn, {Cause::bad_handshake}, now);
        conn.peer = &peer_named(name);
        conn.peer->connections.push_back(conn.id);
        const bool is_over = conn.peer->connect_cancelled || conn.peer->state == Peer::State::ended;
        if (conn.peer->has_whole_record() || is_over) return admit(conn, now);
        peer_timers_.set(conn.peer, now);
    } else {
        awaiting_job_.insert(conn.id);
        if (next_inquiry_ == never) next_inquiry_ = now;
    }
    if (std::exchange(conn.told_to_wait, true)) return;
    if (send(conn, conn.handshake.make_wait(), now)) {
        connection_timers_.set(conn.id, now + settings_.timeouts.outage);
    }
}

// Checks a hello against the record of the peer that it names, and challenges it.
void ConnectionManager::admit(PendingConnection& conn, Time now) {
    const Peer& peer = *conn.peer;
    if (const RejectReason reject_reason =
            reason_to_reject(peer, *conn.transport, conn.handshake.purpose());
        reject_reason != RejectReason::none) {
        return reject(conn, reject_reason, now);
    }
    const bool needs_rail =
        conn.handshake.rail() != no_rail || conn.handshake.purpose() != Purpose::main_link;
    const bool needs_fabric_rail =
        conn.transport == fabric() && conn.handshake.purpose() != Purpose::main_link;
    if (needs_rail && (conn.handshake.rail() >= peer.rails.size() ||
                       peer.rails.is_on_fabric(conn.handshake.rail()) != needs_fabric_rail))
        return close_failed(conn, {Cause::bad_handshake}, now);
    // Check before the challenge, since a leader that has dialed answers that with its grant.
    if (conn.handshake.purpose() != Purpose::main_link && !wants_lane_or_probe(conn, now))
        return reject(conn, RejectReason::superfluous, now);
    if (conn.source && !peer.record->publishes(*conn.source)) {
        if (settings_.strict_source) return reject(conn, RejectReason::source, now);
        io_.report_foreign_source(peer, *conn.source);
    }
    send(conn, conn.handshake.make_challenge(peer.record->key, newest_dead(peer)), now);
}

// The leader alone picks among the connections, so crossed and repeated dials leave just one.
void ConnectionManager::on_authenticated(PendingConnection& conn, Time now) {
    if (conn.probe != nullptr) {
        conn.probe->survey.proven(*conn.probe, io_.local_address(conn.id));
        return hang_up(conn);
    }
    if (conn.handshake.purpose() == Purpose::introduction) return finish_introduction(conn, now);
    Peer& peer = *conn.peer;
    conn.told_to_wait = false;
    peer.history.dial_succeeded |= conn.route.has_value();
    if (conn.candidate) peer.dialer->answered(*conn.candidate, now);
    learn_of_host(conn);
    peer.rails.mark_up(conn.handshake.rail());
    if (const RejectReason reject_reason =
            reason_to_reject(peer, *conn.transport, conn.handshake.purpose());
        reject_reason != RejectReason::none) {
        return reject(conn, reject_reason, now);
    }
    if (conn.handshake.purpose() != Purpose::main_link)
        return on_lane_or_probe_authenticated(conn, now);
    const bool peer_lost_it = conn.handshake.generation() >= peer.generation;
    if (leads(peer) && newest_dead(peer) != peer.generation && !peer_lost_it &&
        !is_grant_stuck(peer, now)) {
        return reject(conn, RejectReason::superfluous, now);
    }
    if (conn.route && !send(conn, conn.handshake.make_proof(newest_dead(peer)), now)) return;
    if (leads(peer)) grant(conn, now);
}

bool ConnectionManager::wants_lane_or_probe(const PendingConnection& conn, Time now) {
    const Peer& peer = *conn.peer;
    if (peer.state != Peer::State::linked || !peer.needs_stream ||
        !peer.rails.is_open(conn.handshake.rail(), now))
        return false;
    if (conn.transport != fabric())
        return peer.transport->capabilities.stripes && io_.can_spare_descriptor(conn.id);
    // A move to the fabric frees the socket and the queue pair of the lane that went before it.
    const auto [in_use, limit] = io_.fabric_links();
    return peer.rails.should_move_to(conn.handshake.rail()) ||
           (in_use < limit / 2 && io_.can_spare_descriptor(conn.id));
}

// For a connection that was dialed while the peer had a link. The leader moves the session to it if
// its rail is the better one, or else makes it a lane if that is wanted.
void ConnectionManager::on_lane_or_probe_authenticated(PendingConnection& conn, Time now) {
    Peer& peer = *conn.peer;
    const RailNumber rail = conn.handshake.rail();
    if (!wants_lane_or_probe(conn, now)) return reject(conn, RejectReason::superfluous, now);
    if (conn.route && !send(conn, conn.handshake.make_proof(0), now)) return;
    if (!leads(peer)) return;
    if (!peer.rails.should_move_to(rail)) {
        conn.lane = peer.rails.grant_lane(rail, conn.handshake.purpose() == Purpose::lane);
        if (conn.lane == 0) return reject(conn, RejectReason::superfluous, now);
    }
    grant(conn, now);
}

void ConnectionManager::learn_of_host(PendingConnection& conn) {
    Peer& peer = *conn.peer;
    peer.host = &hosts_[peer.record->host];
    if (const RailNumber rail = conn.handshake.rail();
        rail != no_rail && !peer.rails.is_on_fabric(rail))
        peer.host->measured(peer.rails[rail].theirs.address, io_.round_trip(conn.id).least);
}

// A path can fail between a grant and its confirm, and TCP may not retransmit until long after the
// path returns. A connection that has been authenticated since then is more likely to work.
bool ConnectionManager::is_grant_stuck(const Peer& peer, Time now) const {
    return peer.granted_connection != 0 && peer.needs_stream &&
           now - connections_.at(peer.granted_connection).sent_at >
               grant_timeout + 4 * io_.round_trip(peer.granted_connection).recent;
}

void ConnectionManager::on_rejected(PendingConnection& conn, Time now) {
    const RejectReason reject_reason = conn.handshake.reject_reason();
    if (conn.probe != nullptr) return close_failed(conn, Outcome::of(reject_reason), now);
    if (reject_reason == RejectReason::unusable && !conn.handshake.reject_detail().empty())
        conn.peer->fabric_fault = conn.handshake.reject_detail();
    // While there is a link, the session's end is learnt from that link, after all the data on it.
    if (conn.handshake.purpose() != Purpose::main_link) {
        if (reject_reason != RejectReason::large_packets)
            conn.peer->rails.mark_up(conn.handshake.rail());
        return close_failed(conn, Outcome::of(reject_reason), now);
    }
    if (reject_reason == RejectReason::closed)
        return give_up(*conn.peer, Peer::Ending::closed, now);
    if (reject_reason == RejectReason::given_up)
        return give_up(*conn.peer, Peer::Ending::given_up, now);
    close_failed(conn, Outcome::of(reject_reason), now);
}

void ConnectionManager::grant(PendingConnection& conn, Time now) {
    if (conn.lane == 0) commit_to(conn, conn.peer->generation + 1, now);
    const bool is_main = conn.handshake.purpose() == Purpose::main_link;
    if (!use_rail(conn, is_main ? conn.peer->rails.best_fabric_rail(now) : conn.handshake.rail()))
        return reject(conn, RejectReason::unusable, now);
    GreetingBytes greeting{};
    if (const auto error = io_.greet(conn.id, *conn.transport, true, greeting)) {
        return fail_to_join(conn, error, now);
    }
    send(conn,
         conn.handshake.make_grant(conn.lane == 0 ? Purpose::main_link : Purpose::lane,
                                   conn.lane == 0 ? conn.peer->generation : conn.lane, greeting,
                                   conn.fabric_rail),
         now);
}

void ConnectionManager::confirm(PendingConnection& conn, Time now) {
    if (leads(*conn.peer)) return close_failed(conn, {Cause::bad_handshake}, now);
    const Generation generation = conn.handshake.generation();
    if (conn.handshake.grants_lane()) {
        if (conn.handshake.purpose() == Purpose::main_link)
            return close_failed(conn, {Cause::bad_handshake}, now);
        conn.lane = generation;
        conn.peer->rails.accept_lane({conn.handshake.rail(), generation});
    } else if (generation > conn.peer->generation) {
        commit_to(conn, generation, now);
    } else {
        return reject(conn, RejectReason::superfluous, now);
    }
    if (!use_rail(conn, conn.lane == 0 ? conn.handshake.granted_rail() : conn.handshake.rail()))
        return close_failed(conn, {Cause::bad_handshake}, now);
    GreetingBytes greeting{};
    std::error_code error = io_.meet(conn.id, *conn.transport, false, conn.handshake.greeting());
    if (!error) error = io_.greet(conn.id, *conn.transport, false, greeting);
    if (error) return fail_to_join(conn, error, now);
    if (!send(conn, conn.handshake.make_confirm(greeting), now)) return;
    // The leader writes into a channel as soon as it has sent ready, and a channel has no replay.
    // So this end tries no other connection now, and gives the peer up at the deadline.
    if (!conn.peer->needs_stream) connection_timers_.set(conn.id, never);
}

void ConnectionManager::on_confirmed(PendingConnection& conn, Time now) {
    if (const auto error = io_.meet(conn.id, *conn.transport, true, conn.handshake.greeting())) {
        return fail_to_join(conn, error, now);
    }
    if (send(conn, conn.handshake.make_ready(), now)) establish(conn, now);
}

// Makes this connection the next link. The other end must have lost or left any earlier link,
// though this end may not have noticed. If this connection fails too, dialing continues.
void ConnectionManager::commit_to(PendingConnection& conn, Generation generation, Time now) {
    Peer& peer = *conn.peer;
    if (peer.granted_connection != 0)
        close_failed(connections_.at(peer.granted_connection),
                     Outcome::of(RejectReason::superfluous), now);
    if (conn.handshake.purpose() != Purpose::main_link)
        peer.rails.leave_main_rail();  // That one has not failed.
    if (peer.state == Peer::State::linked) {
        // The data path has not yet reported whether the old link carried anything. For a transport
        // over sockets, this connection proves that the path works. For one with its own fabric it
        // does not, so the old link counts as working only if the link before it did.
        const bool worked =
            !peer.transport->capabilities.has_own_fabric || peer.transport_failures == 0;
        replace_link(peer, {make_error_code(std::errc::connection_reset), worked}, now);
    }
    peer.history.link_is_stalled = false;
    peer.generation = generation;
    peer.granted_connection = conn.id;
    peer.needs_stream = conn.transport->reach == Reach::network;
}

void ConnectionManager::establish(PendingConnection& conn, Time now) {
    Peer& peer = *conn.peer;
    const RailNumber rail = conn.fabric_rail != no_rail ? conn.fabric_rail : conn.handshake.rail();
    peer.rails.on_established(rail, conn.handshake.purpose(), now);
    if (const Generation lane = std::exchange(conn.lane, 0)) {
        io_.establish_lane(conn.id, peer, {rail, lane});
        return forget(conn);
    }
    if (const net::Transport* before = std::exchange(peer.transport, conn.transport);
        before != conn.transport) {
        peer.transport_failures = 0;
        io_.report_transport(peer, before);
    }
    // Each try would hold the session up, so the way back to a fabric is by a lane.
    if (fabric() != nullptr && fabric() < conn.transport && conn.transport->reach == Reach::network)
        peer.disabled = fabric();
    if (peer.disabled == conn.transport) peer.disabled = nullptr;
    const std::optional<net::Address> address = conn.route ? conn.route->address : conn.source;
    if (peer.needs_stream && address) peer.host->linked_at(*address);
    const bool has_rails = conn.transport->capabilities.stripes || conn.transport == fabric();
    peer.rails.on_main_link(has_rails ? rail : no_rail, *peer.host, now);
    io_.establish(conn.id, peer);
    forget(conn);
    enter(peer, Peer::State::linked, now);
}

void ConnectionManager::expire(PendingConnection& conn, Time now) {
    if (conn.handshake.awaits_padding()) return reject(conn, RejectReason::large_packets, now);
    // A probe may last as long as its survey, unless it is in another's way.
    if (conn.probe != nullptr &&
        !(conn.stage().cause == Cause::no_answer && conn.probe->survey.has_queue()))
        return connection_timers_.set(conn.id, now + Survey::min_connect_time);
    close_failed(conn, conn.stage(), now);
}

// Returns false if the send failed, in which case `conn` has been destroyed.
bool ConnectionManager::send(PendingConnection& conn, const Packet& packet, Time now,
                             Bytes padding) {
    if (const auto error = io_.send(conn.id, packet, padding)) {
        close_failed(conn, Outcome::of(error), now);
        return false;
    }
    conn.sent_at = now;
    connection_timers_.set(conn.id, now + settings_.timeouts.step(io_.round_trip(conn.id).recent));
    return true;
}

void ConnectionManager::reject(PendingConnection& conn, RejectReason reject_reason, Time now) {
    const bool has_detail = reject_reason == RejectReason::unusable;
    io_.send(conn.id,
             conn.handshake.make_reject(reject_reason, has_detail ? conn.peer->fabric_fault : ""),
             {});
    close_failed(conn, Outcome::of(reject_reason), now);
}

// The peer is told of failures that no other route would avoid: a shortage here, or a component
// that cannot use its fabric.
void ConnectionManager::fail_to_join(PendingConnection& conn, std::error_code error, Time now) {
    Outcome outcome = Outcome::of(error);
    if (error == std::errc::resource_unavailable_try_again) {
        make_room(1, now);
        return reject(conn, RejectReason::busy, now);
    }
    if (conn.transport->capabilities.has_own_fabric) {
        outcome.reject_reason = RejectReason::unusable;
        conn.peer->fabric_fault = error.message();
        note_fabric_fault(*conn.peer, conn.fabric_rail, error);
        // The follower does not know which rail the leader has tried.
        if (conn.fabric_rail != no_rail && conn.lane == 0 && leads(*conn.peer))
            outcome = on_fabric_join_failed(conn, outcome, now);
    } else if (outcome.lacked_memory() || outcome.lacked_descriptors()) {
        outcome.reject_reason =
            outcome.lacked_memory() ? RejectReason::memory : RejectReason::descriptors;
    }
    if (outcome.reject_reason != RejectReason::none)
        io_.send(conn.id,
                 conn.handshake.make_reject(outcome.reject_reason, conn.peer->fabric_fault), {});
    close_failed(conn, outcome, now);
}

void ConnectionManager::close_failed(PendingConnection& conn, Outcome outcome, Time now) {
    if (conn.fabric_rail != no_rail && outcome.reject_reason == RejectReason::unusable)
        outcome = on_fabric_join_failed(conn, outcome, now);
    if (conn.probe != nullptr) {
        conn.probe->survey.failed(*conn.probe, outcome);
    } else if (!conn.route) {
        // A peer resets a dial that it turns out not to need.
        const bool was_withdrawn =
            conn.handshake.has_heard_nothing() && outcome.error == std::errc::connection_reset;
        const bool is_stranger =
            conn.handshake.is_anonymous() || outcome.cause == Cause::bad_handshake;
        if (!was_withdrawn) io_.report_rejected(conn.peer, is_stranger, conn.source, outcome);
    } else {
        io_.report_retry(*conn.peer, *conn.route, outcome);
        conn.candidate
            ? conn.peer->dialer->failed(*conn.candidate, outcome, now)
            : conn.peer->rails.on_dial_failed(conn.route->rail, outcome.host_is_silent(), now);
    }
    if (conn.peer != nullptr) {
        if (conn.peer->granted_connection == conn.id && conn.peer->history.was_linked)
            io_.close_old_link(*conn.peer);
        peer_timers_.set(conn.peer, now);
    }
    hang_up(conn);
}

void ConnectionManager::hang_up(PendingConnection& conn) {
    io_.hang_up(conn.id);
    forget(conn);
}

void ConnectionManager::forget(PendingConnection& conn) {
    const ConnectionId id = conn.id;
    if (conn.probe != nullptr) conn.probe->connection = 0;
    if (conn.peer != nullptr) {
        std::erase(conn.peer->connections, id);
        if (conn.peer->granted_connection == id) conn.peer->granted_connection = 0;
        if (conn.route && !conn.candidate) conn.peer->rails.on_dial_ended(conn.route->rail);
        if (conn.lane != 0) conn.peer->rails.release_lane({conn.handshake.rail(), conn.lane});
    }
    awaiting_hello_.erase(id);
    awaiting_job_.erase(id);
    connection_timers_.set(id, never);
    connections_.erase(id);
}

const net::Transport* ConnectionManager::transport_named(const std::string& name) const {
    const auto found = std::ranges::find(settings_.transports, name, &net::Transport::name);
    return found == settings_.transports.end() ? nullptr : &*found;
}

}  // namespace ferry::wireup
