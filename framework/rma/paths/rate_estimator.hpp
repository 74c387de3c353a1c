// What each link to a peer delivers, and so which of them should carry the next chunk of a large
// transfer. It does no I/O and reads no clock.
#pragma once

#include <optional>
#include <span>

#include "framework/base/name.hpp"

namespace ferry::rma {

using Seconds = std::chrono::duration<double>;

/// Measures one link in one direction, from when chunks are ordered and when they are answered.
class RateEstimator {
public:
    /// The link is another one now. What is outstanding has moved to it.
    void reset(Seconds round_trip, Time now) noexcept;
    /// The link has been made anew, on the same way. The time in between does not count.
    void resume(Time now) noexcept { busy_since_ = now; }
    void issued(std::uint64_t size, Time now) noexcept;
    /// Returns how long the link took over these bytes.
    Seconds answered(std::uint64_t size, Time now) noexcept;

    /// A link that is new, has long been passed over or has seemed to collapse is measured with
    /// filler. No transfer waits for that, however slow the link turns out to be. Returns how much
    /// to order now, if any.
    std::uint64_t begin_probe(std::uint64_t most) noexcept;
    /// Another link has been at work for so long.
    void pass_over(Seconds time) noexcept;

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
    bool was_idle_ = true;  // Until then, so the next answer includes a round trip.
    std::uint64_t probe_left_ = 0;
    double bytes_ = 0;  // These two fade together.
    Seconds time_{};
    Seconds passed_over_{};
    bool has_collapsed_ = false;  // Or else one of its ends was stopped for a while.
};

struct LinkCandidate {
    const RateEstimator* estimator;
    bool has_room;
};
struct Assignment {
    std::size_t candidate;
    std::uint64_t size;
};

/// Or the first, if none is known. It is measured by the transfers themselves, and needs no trial.
std::size_t fastest(std::span<const LinkCandidate> candidates) noexcept;

/// Who takes how much of `remaining` next. Nobody, if it is better to wait. While no link has been
/// measured, the first one carries everything.
std::optional<Assignment> assign_chunk(std::span<const LinkCandidate> candidates,
                                       std::uint64_t remaining) noexcept;

}  // namespace ferry::rma
