// When to dial which route to one peer, and when to give up. It does no I/O and reads no clock.
#pragma once

#include <random>

#include "framework/wireup/handshake.hpp"
#include "framework/wireup/routes.hpp"

namespace ferry::wireup {

/// The times that follow from btl_base_connect_timeout.
struct Patience {
    /// For one attempt, or one step of a handshake: three fit into the deadline.
    [[nodiscard]] Duration attempt() const noexcept { return deadline / 3; }
    /// For a peer that is alive, but waiting for its modex.
    [[nodiscard]] Duration slow_modex() const noexcept { return deadline * 10; }

    Duration deadline;
};

/// How the last attempt on a route ended, or how far the present one has come.
struct Outcome {
    enum class Cause {
        untried,
        no_answer,  ///< To the connect.
        silent,     ///< It connected, and then the handshake stalled.
        hung_up,
        impostor,
        parked,  ///< The peer was waiting for this rank's record.
        refused,
        system,
    };

    static Outcome of(std::error_code error) { return {Cause::system, error}; }
    static Outcome of(Refusal refusal) { return {Cause::refused, {}, refusal}; }
    [[nodiscard]] bool lacked_descriptors() const noexcept {
        return refusal == Refusal::descriptors || error == std::errc::too_many_files_open;
    }
    [[nodiscard]] bool dropped_large_packets() const noexcept {
        return refusal == Refusal::large_packets;
    }
    /// One loss of the filler may be chance.
    [[nodiscard]] bool calls_for_narrowing_after(const Outcome& before) const noexcept {
        return dropped_large_packets() && before.dropped_large_packets();
    }

    Cause cause = Cause::untried;
    std::error_code error{};
    Refusal refusal = Refusal::none;
};

class Race {
public:
    struct Runner {
        Route route;
        Outcome outcome{};
        unsigned failures = 0;
        Time start = never;  ///< Never, while an attempt is under way.
    };

    /// What is known of the peer before the race.
    struct History {
        Time since;  ///< The deadline counts from here.
        bool was_linked = false;
        bool was_reached = false;   ///< By a dial from this end.
        unsigned futile_links = 0;  ///< Links in a row that were made and then did not work.
    };

    Race(const std::vector<Route>& routes, Patience patience, History history, Time now,
         std::uint32_t seed);

    /// A runner whose attempt is due, which is then under way.
    std::optional<std::size_t> start_next(Time now);
    void connected(std::size_t runner, Time now);
    /// The peer itself has asked for time.
    void told_to_wait(std::size_t runner, Time now);
    /// The peer has proven itself. Should the deadline come now, it is for silence.
    void answered(std::size_t runner) { runners_[runner].outcome = {Outcome::Cause::silent}; }
    void failed(std::size_t runner, Outcome outcome, Time now);

    /// When start_next() or is_lost() may next change.
    [[nodiscard]] Time next_event() const noexcept;
    [[nodiscard]] bool is_lost(Time now) const noexcept { return now >= deadline_; }
    [[nodiscard]] const std::vector<Runner>& runners() const noexcept { return runners_; }

private:
    [[nodiscard]] Duration refusals_that_mean_death() const noexcept;
    Duration backoff(unsigned failures);
    void hold_untried(Time until);
    void bring_on_other_carriers(std::size_t failed, Time start);
    void bring_on_untried(std::size_t failed, Time now);

    std::vector<Runner> runners_;
    Patience patience_;
    History history_;
    Time deadline_;
    Time vacant_since_ = never;   // Since when nobody has been listening on any route.
    Time starved_since_ = never;  // Since when one end has had no descriptor for the other.
    std::minstd_rand jitter_;
};

}  // namespace ferry::wireup
