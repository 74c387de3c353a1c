// Decides when to dial each route to one peer, with staggered parallel attempts as in Happy
// Eyeballs, and when to give up. It does no I/O and reads no clock, and runs on the progress
// thread.
#pragma once

#include <random>

#include "framework/wireup/cm_settings.hpp"
#include "framework/wireup/handshake.hpp"

namespace ferry::wireup {

/// How the last attempt on a route ended, or how far the present one has come.
struct Outcome {
    enum class Cause {
        untried,
        no_answer,  ///< The connect was not answered.
        silent,     ///< It connected, and then the handshake stalled.
        hung_up,
        bad_handshake,
        told_to_wait,  ///< The peer was waiting for this rank's record.
        rejected,
        system,
    };

    static Outcome of(std::error_code error) { return {Cause::system, error}; }
    static Outcome of(RejectReason reject_reason) { return {Cause::rejected, {}, reject_reason}; }
    [[nodiscard]] bool lacked_descriptors() const noexcept {
        return reject_reason == RejectReason::descriptors ||
               error == std::errc::too_many_files_open;
    }
    /// Excludes a fabric's own resources, which another component can do without.
    [[nodiscard]] bool lacked_memory() const noexcept {
        if (reject_reason != RejectReason::none) return reject_reason == RejectReason::memory;
        return error == std::errc::not_enough_memory || error == std::errc::no_buffer_space;
    }
    /// The peer's kernel has the connection, or has a full backlog, and the process says no more.
    [[nodiscard]] bool process_is_silent() const noexcept {
        return cause == Cause::silent || cause == Cause::told_to_wait ||
               reject_reason == RejectReason::busy ||
               error == std::errc::resource_unavailable_try_again;
    }
    [[nodiscard]] bool host_is_silent() const noexcept {
        return cause == Cause::no_answer || is_stall(error);
    }
    [[nodiscard]] bool was_cut() const noexcept {
        return cause == Cause::hung_up || error == std::errc::connection_reset ||
               error == std::errc::broken_pipe;
    }
    /// The host answers, and the peer is not at that port.
    [[nodiscard]] bool found_no_listener() const noexcept {
        return error == std::errc::connection_refused || cause == Cause::bad_handshake;
    }
    [[nodiscard]] bool dropped_large_packets() const noexcept {
        return reject_reason == RejectReason::large_packets;
    }
    /// One loss of the handshake padding may be chance, so it takes two to reduce the MSS.
    [[nodiscard]] bool needs_small_mss_after(const Outcome& before) const noexcept {
        return dropped_large_packets() && before.dropped_large_packets();
    }

    Cause cause = Cause::untried;
    std::error_code error{};
    RejectReason reject_reason = RejectReason::none;
};

class Dialer {
public:
    struct Candidate {
        net::Route route;
        Outcome outcome{};
        unsigned failures = 0;
        /// When the next attempt starts. An earlier attempt that is stuck does not delay it.
        Time start = never;
        /// How far the attempt that is under way has come.
        std::optional<Outcome::Cause> stage{};
        /// So many routes rank above it that it is tried only briefly, and in turn.
        bool is_unlikely = false;
    };

    /// What is known about the peer from earlier links and attempts.
    struct History {
        Time since;  ///< The deadline counts from here.
        bool was_linked = false;
        bool dial_succeeded = false;    ///< By a dial from this end.
        unsigned failed_links = 0;      ///< Links in a row that were made and then did not work.
        bool host_was_reached = false;  ///< For this peer or any other.
        bool carried_data = false;      ///< Some link to this peer has carried something.
        bool was_reset = false;         ///< The last link was reset, and did not just go silent.
        bool link_is_stalled = false;   ///< It has stalled, and may yet recover.
        std::optional<net::Address> known_address{};  ///< At which the host's last link was made.
    };

    Dialer(const std::vector<net::Route>& routes, Timeouts timeouts, History history, Time now,
           std::uint32_t seed);

    /// Takes what has been learnt about the peer and its host since dialing began.
    void update(const History& history) noexcept { history_ = history; }
    /// Returns a candidate whose attempt is due, and marks that attempt as started.
    std::optional<std::size_t> start_next(Time now);
    /// How long that attempt may take to connect.
    [[nodiscard]] Duration time_to_connect(std::size_t candidate) const noexcept;
    void connected(std::size_t candidate, Time now);
    /// The peer itself has asked for time.
    void told_to_wait(std::size_t candidate, Time now);
    /// The peer has authenticated itself. From here on, a timeout counts as a silent process.
    void answered(std::size_t candidate, Time now);
    void failed(std::size_t candidate, Outcome outcome, Time now);

    /// When start_next() or is_lost() may next change.
    [[nodiscard]] Time next_event() const noexcept;
    /// Nothing listens at the peer's port on any address, or on an address that is known to lead to
    /// it.
    [[nodiscard]] bool seems_gone() const noexcept {
        return no_listener_since_ != never || refused_since_ != never;
    }
    /// True if the peer is not about to be given up, so that the wait is worth reporting.
    [[nodiscard]] bool will_wait(Time now) const noexcept;
    [[nodiscard]] bool is_lost(Time now) const noexcept { return now >= deadline(); }
    [[nodiscard]] bool had_outage() const noexcept { return outage_until_.has_value(); }
    [[nodiscard]] const std::vector<Candidate>& candidates() const noexcept { return candidates_; }

private:
    using Candidates = std::vector<Candidate>;

    [[nodiscard]] Time deadline() const noexcept;
    [[nodiscard]] bool is_in_outage() const noexcept;
    [[nodiscard]] Duration refusal_timeout() const noexcept;
    static void advance(Candidate& candidate, Outcome::Cause stage, Time now);
    void set_outcome(Candidate& candidate, const Outcome& outcome, Time now);
    void give_up_if_hopeless(const Outcome& outcome, Time now);
    Duration backoff(unsigned failures);
    void schedule_untried(Candidates::iterator first, Time start);
    void hold_untried(Time until);
    void start_untried_sooner(const Candidate& failed, Time now);

    Candidates candidates_;
    Timeouts timeouts_;
    History history_;
    Time given_up_at_ = never;
    Time outage_since_ = never;         // Since when the outage timeout has applied.
    std::optional<Time> outage_until_;  // When it last applied.
    Time refused_since_ = never;        // Since when an address that leads to the host has refused.
    Time no_listener_since_ = never;    // Since when nobody has been listening on any route.
    Time shortage_since_ = never;  // Since when one end has lacked the resources for the other.
    Time sweep_ends_{};            // When the last of the waiting unlikely routes may start.
    bool was_accepted_ = false;  // A stopped peer's backlog fills, and its host then seems silent.
    std::minstd_rand jitter_;
};

}  // namespace ferry::wireup
