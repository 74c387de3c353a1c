#include "framework/wireup/survey.hpp"

#include <poll.h>

#include <deque>
#include <list>

#include "framework/net/socket.hpp"

namespace ferry::wireup {
namespace {

// A peer with too many connections drops those that are slow to send a hello. So only a few are
// dialed between two polls, and one that is dropped is dialed again.
constexpr unsigned dials_per_poll = 32;
constexpr unsigned most_hang_ups = 3;
constexpr std::size_t fewest_connections = 4;
// A connection gets at least this long, so that no address is blamed for lack of time. While others
// wait for its descriptor, a connect gets no longer.
constexpr Duration least_connect_time = std::chrono::milliseconds(500);

class Surveyor {
public:
    Surveyor(std::span<PathProbe> probes, const ConnectionManager::Settings& settings)
        : settings_(settings) {
        for (PathProbe& probe : probes) waiting_.push_back(&probe);
    }

    void run(Time deadline) {
        const Time last_dial =
            deadline - std::min(least_connect_time, (deadline - Clock::now()) / 2);
        while (Clock::now() < deadline) {
            Clock::now() < last_dial ? dial_more() : waiting_.clear();
            if (connections_.empty() && waiting_.empty()) return;
            std::vector<pollfd> sockets;
            Time wake = can_dial() ? Clock::now() : deadline;
            for (const PendingConnection& conn : connections_) {
                sockets.push_back(
                    {conn.socket.get(), short(conn.is_connecting() ? POLLOUT : POLLIN), 0});
                wake = std::min({wake, conn.padding_due, evict_at(conn)});
            }
            const auto left = std::chrono::ceil<std::chrono::milliseconds>(wake - Clock::now());
            ::poll(sockets.data(), sockets.size(), int(std::max<long>(left.count(), 0)));

            auto ready = sockets.begin();
            for (auto conn = connections_.begin(); conn != connections_.end(); ++ready)
                conn = advance(*conn, ready->revents != 0) ? std::next(conn)
                                                           : connections_.erase(conn);
            connections_.remove_if(
                [this](const PendingConnection& conn) { return is_reached(conn.probe); });
        }
    }

private:
    using Cause = Outcome::Cause;

    struct PendingConnection {
        [[nodiscard]] bool is_connecting() const noexcept {
            return handshake.state() == Handshake::State::connecting;
        }

        PendingConnection(PathProbe& dialed_for, Descriptor opened, const Handshake& begun)
            : probe(dialed_for), socket(std::move(opened)), handshake(begun) {}
        PendingConnection(const PendingConnection&) = delete;
        PendingConnection& operator=(const PendingConnection&) = delete;
        ~PendingConnection() {
            if (is_connecting()) net::reset_on_close(socket);
        }

        PathProbe& probe;
        Descriptor socket;
        Handshake handshake;
        Time dialed = Clock::now();
        Time padding_due = never;
    };

    [[nodiscard]] bool is_reached(const PathProbe& probe) const {
        return reached_.contains({probe.peer, probe.route.address});
    }

    [[nodiscard]] bool can_dial() const noexcept {
        return !waiting_.empty() && connections_.size() < most_connections_;
    }
    [[nodiscard]] Time evict_at(const PendingConnection& conn) const noexcept {
        const bool is_in_the_way = conn.is_connecting() && !waiting_.empty() && !can_dial();
        return is_in_the_way ? conn.dialed + least_connect_time : never;
    }

    // Half of the descriptors are left for connections from peers that are surveying too.
    void dial_more() {
        for (unsigned dials = 0; dials < dials_per_poll && can_dial(); ++dials) {
            PathProbe& probe = *waiting_.front();
            waiting_.pop_front();
            if (is_reached(probe)) continue;
            Descriptor socket;
            if (const auto error = net::start_connect(probe.route, socket)) {
                fail(probe, Outcome::of(error));
                continue;
            }
            if (!net::is_far_below_limit(socket))
                most_connections_ = std::max(connections_.size() + 1, fewest_connections);
            if (!probe.outcome.dropped_large_packets()) probe.outcome = {Cause::no_answer};
            const Handshake::Terms terms{
                padding_between(settings_.self, *probe.peer, settings_.nics), no_rail,
                Purpose::link};
            connections_.emplace_back(
                probe, std::move(socket),
                Handshake::dialing(settings_.self, *probe.peer, probe.route.transport.name, terms));
        }
    }

    bool advance(PendingConnection& conn, bool is_ready) {
        if (!is_ready) {
            if (Clock::now() >= evict_at(conn)) return false;
            return Clock::now() < conn.padding_due ||
                   fail(conn.probe, Outcome::of(Refusal::large_packets));
        }
        if (!conn.is_connecting()) return receive(conn);
        std::error_code error = net::connect_result(conn.socket);
        const Packet hello = conn.handshake.make_hello();
        if (!error) error = net::send_padded(conn.socket, bytes_of(hello), hello.padding);
        if (!conn.probe.outcome.dropped_large_packets()) conn.probe.outcome = {Cause::silent};
        return !error || fail(conn.probe, Outcome::of(error));
    }

    bool receive(PendingConnection& conn) {
        std::vector<std::byte> buffer(conn.handshake.wanted());
        const Received received = receive_some(conn.socket, buffer);
        if (received.error == std::errc::resource_unavailable_try_again) return true;
        if (received.error) return fail(conn.probe, Outcome::of(received.error));
        if (received.size == 0) return fail(conn.probe, {Cause::hung_up});
        switch (conn.handshake.receive(Bytes(buffer).first(received.size))) {
            case Handshake::Event::incomplete: return true;
            case Handshake::Event::wait: conn.probe.outcome = {Cause::parked}; return true;
            case Handshake::Event::padding_follows:
                conn.padding_due =
                    Clock::now() + padding_timeout(net::round_trip_of(conn.socket).recent);
                return true;
            case Handshake::Event::refused:
                return fail(conn.probe, Outcome::of(conn.handshake.refusal()));
            case Handshake::Event::proven:
                conn.probe.source = net::local_address(conn.socket);
                reached_.emplace(conn.probe.peer, conn.probe.route.address);
                return false;
            default: return fail(conn.probe, {Cause::impostor});
        }
    }

    // Always returns false, since the connection is over.
    bool fail(PathProbe& probe, const Outcome& outcome) {
        const Outcome before = std::exchange(probe.outcome, outcome);
        if (outcome.dropped_large_packets() && !probe.route.small_mss) {
            probe.route.small_mss = outcome.needs_small_mss_after(before);
            waiting_.push_front(&probe);
        }
        if (outcome.was_cut() && ++probe.hang_ups < most_hang_ups) waiting_.push_back(&probe);
        return false;
    }

    const ConnectionManager::Settings& settings_;
    std::deque<PathProbe*> waiting_;
    std::list<PendingConnection> connections_;
    std::size_t most_connections_ = SIZE_MAX;
    std::set<std::pair<const net::Record*, net::Address>> reached_;
};

}  // namespace

void survey(std::span<PathProbe> probes, const ConnectionManager::Settings& settings,
            Time deadline) {
    Surveyor(probes, settings).run(deadline);
}

}  // namespace ferry::wireup
