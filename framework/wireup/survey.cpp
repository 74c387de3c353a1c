#include "framework/wireup/survey.hpp"

#include <poll.h>

#include <deque>
#include <list>

#include "framework/wireup/socket.hpp"

namespace ferry::wireup {
namespace {

// A peer drops callers that are slow to say hello, when there are too many. So few are dialed
// between two looks at those that have connected, and one that is dropped calls again.
constexpr unsigned dials_per_turn = 32;
constexpr unsigned most_hang_ups = 3;
constexpr std::size_t fewest_calls = 4;
// A call gets at least this long, so that no address is blamed for the survey's own haste. While
// others wait for its descriptor, a connect gets no longer.
constexpr Duration fair_chance = std::chrono::milliseconds(500);

class Surveyor {
public:
    Surveyor(std::span<Probe> probes, const Switchboard::Settings& settings) : settings_(settings) {
        for (Probe& probe : probes) waiting_.push_back(&probe);
    }

    void run(Time deadline) {
        const Time last_dial = deadline - std::min(fair_chance, (deadline - Clock::now()) / 2);
        while (Clock::now() < deadline) {
            Clock::now() < last_dial ? dial_more() : waiting_.clear();
            if (calls_.empty() && waiting_.empty()) return;
            std::vector<pollfd> sockets;
            Time wake = can_dial() ? Clock::now() : deadline;
            for (const Call& call : calls_) {
                sockets.push_back(
                    {call.socket.get(), short(call.is_connecting() ? POLLOUT : POLLIN), 0});
                wake = std::min({wake, call.filler_due, makes_way_at(call)});
            }
            const auto left = std::chrono::ceil<std::chrono::milliseconds>(wake - Clock::now());
            poll(sockets.data(), sockets.size(), int(std::max<long>(left.count(), 0)));

            auto ready = sockets.begin();
            for (auto call = calls_.begin(); call != calls_.end(); ++ready)
                call = goes_on(*call, ready->revents != 0) ? std::next(call) : calls_.erase(call);
            calls_.remove_if([this](const Call& call) { return is_settled(call.probe); });
        }
    }

private:
    using Cause = Outcome::Cause;

    struct Call {
        [[nodiscard]] bool is_connecting() const noexcept {
            return handshake.state() == Handshake::State::connecting;
        }

        Call(Probe& dialed_for, Descriptor opened, const Handshake& begun)
            : probe(dialed_for), socket(std::move(opened)), handshake(begun) {}
        Call(const Call&) = delete;
        Call& operator=(const Call&) = delete;
        ~Call() {
            if (is_connecting()) reset_on_close(socket);
        }

        Probe& probe;
        Descriptor socket;
        Handshake handshake;
        Time dialed = Clock::now();
        Time filler_due = never;
    };

    [[nodiscard]] bool is_settled(const Probe& probe) const {
        return reached_.contains({probe.peer, probe.route.address});
    }

    [[nodiscard]] bool can_dial() const noexcept {
        return !waiting_.empty() && calls_.size() < most_calls_;
    }
    [[nodiscard]] Time makes_way_at(const Call& call) const noexcept {
        const bool is_in_the_way = call.is_connecting() && !waiting_.empty() && !can_dial();
        return is_in_the_way ? call.dialed + fair_chance : never;
    }

    // Half of the descriptors are left for the calls of peers that are doing the same.
    void dial_more() {
        for (unsigned dials = 0; dials < dials_per_turn && can_dial(); ++dials) {
            Probe& probe = *waiting_.front();
            waiting_.pop_front();
            if (is_settled(probe)) continue;
            Descriptor socket;
            if (const auto error = start_connect(probe.route, socket)) {
                fail(probe, Outcome::of(error));
                continue;
            }
            if (!is_far_below_limit(socket))
                most_calls_ = std::max(calls_.size() + 1, fewest_calls);
            if (!probe.outcome.dropped_large_packets()) probe.outcome = {Cause::no_answer};
            const Handshake::Terms terms{
                filler_between(settings_.self, *probe.peer, settings_.nics), no_rail,
                Purpose::link};
            calls_.emplace_back(
                probe, std::move(socket),
                Handshake::dialing(settings_.self, *probe.peer, probe.route.carrier.name, terms));
        }
    }

    bool goes_on(Call& call, bool is_ready) {
        if (!is_ready) {
            if (Clock::now() >= makes_way_at(call)) return false;
            return Clock::now() < call.filler_due ||
                   fail(call.probe, Outcome::of(Refusal::large_packets));
        }
        if (!call.is_connecting()) return listen(call);
        std::error_code error = connect_result(call.socket);
        if (!error) error = send_packet(call.socket, call.handshake.say_hello());
        if (!call.probe.outcome.dropped_large_packets()) call.probe.outcome = {Cause::silent};
        return !error || fail(call.probe, Outcome::of(error));
    }

    bool listen(Call& call) {
        std::vector<std::byte> buffer(call.handshake.wanted());
        const Received received = receive_some(call.socket, buffer);
        if (received.error == std::errc::resource_unavailable_try_again) return true;
        if (received.error) return fail(call.probe, Outcome::of(received.error));
        if (received.size == 0) return fail(call.probe, {Cause::hung_up});
        switch (call.handshake.receive(Bytes(buffer).first(received.size))) {
            case Handshake::Event::incomplete: return true;
            case Handshake::Event::wait: call.probe.outcome = {Cause::parked}; return true;
            case Handshake::Event::filler_follows:
                call.filler_due =
                    Clock::now() + patience_with_filler(round_trip_of(call.socket).recent);
                return true;
            case Handshake::Event::refused:
                return fail(call.probe, Outcome::of(call.handshake.refusal()));
            case Handshake::Event::proven:
                call.probe.source = local_address(call.socket);
                reached_.emplace(call.probe.peer, call.probe.route.address);
                return false;
            default: return fail(call.probe, {Cause::impostor});
        }
    }

    // Returns false, as the call is over.
    bool fail(Probe& probe, const Outcome& outcome) {
        const Outcome before = std::exchange(probe.outcome, outcome);
        if (outcome.dropped_large_packets() && !probe.route.narrow) {
            probe.route.narrow = outcome.calls_for_narrowing_after(before);
            waiting_.push_front(&probe);
        }
        const bool was_dropped = outcome.cause == Cause::hung_up ||
                                 outcome.error == std::errc::connection_reset ||
                                 outcome.error == std::errc::broken_pipe;
        if (was_dropped && ++probe.hang_ups < most_hang_ups) waiting_.push_back(&probe);
        return false;
    }

    const Switchboard::Settings& settings_;
    std::deque<Probe*> waiting_;
    std::list<Call> calls_;
    std::size_t most_calls_ = SIZE_MAX;
    std::set<std::pair<const Record*, Address>> reached_;
};

}  // namespace

void survey(std::span<Probe> probes, const Switchboard::Settings& settings, Time deadline) {
    Surveyor(probes, settings).run(deadline);
}

}  // namespace ferry::wireup
