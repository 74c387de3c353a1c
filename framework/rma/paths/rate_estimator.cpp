#include "framework/rma/paths/rate_estimator.hpp"

#include <algorithm>

#include "framework/session/frames.hpp"

namespace ferry::rma {
namespace {

using namespace std::chrono_literals;

// Below this, a chunk's own costs outweigh what a second link saves.
constexpr double min_chunk = 32 * 1024;
// A chunk that has been issued cannot move to another link, so each link queues just enough to stay
// busy while its ends are descheduled for a time slice.
constexpr Seconds queue_length = 10ms;
constexpr double min_window = 4 * min_chunk;
// A rate averages about this much of the link's busy time. Less would follow noise, and more would
// be slow to follow a real change.
constexpr Seconds averaging_time = 50ms;
// A secondary link's share is small enough to delay nothing even at two thirds of its rate.
constexpr double safety_factor = 1.5;
// If one reply divides the rate by this much, the link is probed before the rate is believed.
constexpr double collapse_factor = 4;
// A repeated probe takes about this long, and probes take at most a fiftieth of the time.
constexpr Seconds probe_length = 5ms;
constexpr Seconds between_probes = 1s;
constexpr double idle_time_per_probe_time = 50;

double finish_time(const RateEstimator& estimator, double more) noexcept {
    return estimator.round_trip() + (double(estimator.outstanding()) + more) / estimator.rate();
}

double largest_piece(const RateEstimator& estimator) noexcept {
    return std::min(estimator.window() / 4, double(session::largest_chunk));
}

bool can_take(const LinkCandidate& candidate) noexcept {
    const double window =
        candidate.estimator->is_known() ? candidate.estimator->window() : 2 * min_window;
    return candidate.has_room && double(candidate.estimator->outstanding()) < window;
}

Assignment whole_pages(std::size_t candidate, double size, std::uint64_t remaining) noexcept {
    constexpr std::uint64_t page = 4096;
    return {candidate, std::min(std::uint64_t(size) / page * page, remaining)};
}

}  // namespace

void RateEstimator::reset(Seconds round_trip, Time now) noexcept {
    const std::uint64_t outstanding = outstanding_;
    *this = {};
    round_trip_ = round_trip;
    issued(outstanding, now);
}

void RateEstimator::issued(std::uint64_t size, Time now) noexcept {
    if (outstanding_ == 0) {
        busy_since_ = now;
        was_idle_ = true;
    }
    outstanding_ += size;
}

Seconds RateEstimator::completed(std::uint64_t size, Time now) noexcept {
    Seconds took = std::max<Seconds>(now - std::exchange(busy_since_, now), 1us);
    if (std::exchange(was_idle_, false)) took = std::max(took - round_trip_, took / 4);
    const double before = is_known() ? rate() : 0;
    const Seconds horizon = averaging_time + 8 * round_trip_;
    const double kept = horizon / (horizon + took);
    bytes_ = bytes_ * kept + double(size);
    time_ = time_ * kept + took;
    has_collapsed_ |= rate() < before / collapse_factor;
    outstanding_ -= size;
    probe_left_ = std::min(probe_left_ - std::min(probe_left_, size), outstanding_);
    unused_time_ = {};
    return took;
}

std::uint64_t RateEstimator::begin_probe(std::uint64_t most) noexcept {
    if (outstanding_ > 0) return 0;
    auto size = double(most);
    if (bytes_ > 0 && !std::exchange(has_collapsed_, false)) {
        size = std::clamp(rate() * probe_length.count(), 2 * min_chunk, size);
        const Seconds rest(idle_time_per_probe_time * size / rate());
        if (unused_time_ < std::max(between_probes, rest)) return 0;
    }
    bytes_ = 0;
    time_ = {};
    return probe_left_ = std::uint64_t(size);
}

void RateEstimator::assume(double rate) noexcept {
    if (bytes_ > 0 || outstanding_ > 0) return;
    bytes_ = min_chunk;
    time_ = Seconds(bytes_ / rate);
}

void RateEstimator::add_unused_time(Seconds time) noexcept {
    if (outstanding_ == 0) unused_time_ += time;
}

// A traffic shaper lets a first burst through at any speed, so a link is never given more than it
// has recently delivered.
double RateEstimator::window() const noexcept {
    const double wanted = rate() * (queue_length + 2 * round_trip_).count();
    return std::max(std::min(wanted, bytes_ / 2), min_window);
}

std::size_t fastest(std::span<const LinkCandidate> candidates) noexcept {
    const auto rate = [](const LinkCandidate& each) {
        return each.estimator->is_known() ? each.estimator->rate() : 0;
    };
    return std::size_t(std::ranges::max_element(candidates, {}, rate) - candidates.begin());
}

// The secondary links take the shares with which all links would finish together. The link that
// would finish soonest on its own takes the rest.
std::optional<Assignment> assign_chunk(std::span<const LinkCandidate> candidates,
                                       std::uint64_t remaining) noexcept {
    std::optional<std::size_t> best;
    double alone = 0;
    auto work = double(remaining);
    double rates = 0;
    for (std::size_t i = 0; i < candidates.size(); ++i) {
        const RateEstimator& estimator = *candidates[i].estimator;
        if (!estimator.is_known()) continue;
        work += estimator.rate() * finish_time(estimator, 0);
        rates += estimator.rate();
        if (const double time = finish_time(estimator, double(remaining)); !best || time < alone) {
            best = i;
            alone = time;
        }
    }
    if (!best) {
        return can_take(candidates[0]) ? std::optional(whole_pages(0, min_window, remaining))
                                       : std::nullopt;
    }

    const double deadline = std::min(work / rates, alone / safety_factor);
    for (std::size_t i = 0; i < candidates.size(); ++i) {
        const RateEstimator& estimator = *candidates[i].estimator;
        if (i == best || !estimator.is_known() || !can_take(candidates[i])) continue;
        const double share = estimator.rate() * (deadline - finish_time(estimator, 0));
        if (share >= min_chunk)
            return whole_pages(i, std::min(share, largest_piece(estimator)), remaining);
    }
    if (!can_take(candidates[*best])) return std::nullopt;
    return whole_pages(*best, largest_piece(*candidates[*best].estimator), remaining);
}

}  // namespace ferry::rma
