// Estimates the bandwidth of each link to a peer, and from that assigns the chunks of a large
// transfer to links. It does no I/O and reads no clock. Needs the worker's lock.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "framework/base/clock.hpp"

namespace ferry::rma {

using Seconds = std::chrono::duration<double>;

/// Measures one link in one direction, from the times at which chunks are issued and complete.
class RateEstimator {
public:
    /// The link has moved to another rail, so only the outstanding bytes carry over.
    void reset(Seconds round_trip, Time now) noexcept;
    /// The link has reconnected on the same rail. The time in between does not count.
    void resume(Time now) noexcept { busy_since_ = now; }
    void issued(std::uint64_t size, Time now) noexcept;
    /// These bytes have completed. Returns how long the link was busy with them.
    Seconds completed(std::uint64_t size, Time now) noexcept;

    /// A link that is new, long unused or suddenly slow is probed with padding, which no transfer
    /// waits for. Returns how many bytes to issue now, if any.
    std::uint64_t begin_probe(std::uint64_t most) noexcept;
    /// Takes the place of the first probe, if there has been none. The first chunks correct it.
    void assume(double rate) noexcept;
    /// Another link has been busy for so long, which brings an idle link's next probe nearer.
    void add_unused_time(Seconds time) noexcept;

    [[nodiscard]] bool is_known() const noexcept { return bytes_ > 0 && probe_left_ == 0; }
    [[nodiscard]] std::uint64_t outstanding() const noexcept { return outstanding_; }
    [[nodiscard]] double round_trip() const noexcept { return round_trip_.count(); }
    // These need is_known().
    [[nodiscard]] double rate() const noexcept { return bytes_ / time_.count(); }
    /// How much to have outstanding at most.
    [[nodiscard]] double window() const noexcept;

private:
    Seconds round_trip_{};
    std::uint64_t outstanding_ = 0;
    Time busy_since_{};
    bool was_idle_ = true;  // Before `busy_since_`, so the next reply includes a round trip.
    std::uint64_t probe_left_ = 0;
    double bytes_ = 0;  // This and `time_` decay exponentially together.
    Seconds time_{};
    Seconds unused_time_{};
    bool has_collapsed_ = false;  // The rate fell sharply, perhaps because a process was stopped.
};

struct LinkCandidate {
    const RateEstimator* estimator;
    bool has_room;
};
struct Assignment {
    std::size_t candidate;
    std::uint64_t size;
};

/// The index of the fastest link, or 0 if none is known. The transfers themselves measure that
/// link, so it needs no probe.
std::size_t fastest(std::span<const LinkCandidate> candidates) noexcept;

/// Which link takes how much of `remaining` next, or nothing if it is better to wait. While no link
/// has been measured, the first carries everything.
std::optional<Assignment> assign_chunk(std::span<const LinkCandidate> candidates,
                                       std::uint64_t remaining) noexcept;

}  // namespace ferry::rma
