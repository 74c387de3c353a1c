#include "framework/session/gauge.hpp"

#include <algorithm>

#include "framework/session/frames.hpp"

namespace ferry::session {
namespace {

using namespace std::chrono_literals;

// Below this, a chunk's own costs outweigh what a second link saves.
constexpr double least_chunk = 32 * 1024;
// Work that is promised to a link cannot be taken back, so each holds just enough to stay busy
// while its ends are away for a scheduler's time slice.
constexpr Seconds queue_length = 10ms;
constexpr double least_window = 4 * least_chunk;
// A rate reflects about this much of the link's busy time. Less would follow every hiccup.
constexpr Seconds memory = 50ms;
// A helper's share is small enough that it would be no hindrance at two thirds of its rate.
constexpr double caution = 1.5;
// A rate that one answer divides by this much is not believed without a trial.
constexpr double collapse = 4;
// A later trial takes about this long, and at most a fiftieth of the time.
constexpr Seconds trial_length = 5ms;
constexpr Seconds between_trials = 1s;
constexpr double idle_time_per_trial_time = 50;

double finish_time(const Gauge& gauge, double more) noexcept {
    return gauge.round_trip() + (double(gauge.outstanding()) + more) / gauge.rate();
}

double largest_piece(const Gauge& gauge) noexcept {
    return std::min(gauge.window() / 4, double(largest_chunk));
}

bool can_take(const Bidder& bidder) noexcept {
    const double window = bidder.gauge->is_known() ? bidder.gauge->window() : 2 * least_window;
    return bidder.has_room && double(bidder.gauge->outstanding()) < window;
}

Award whole_pages(std::size_t bidder, double size, std::uint64_t remaining) noexcept {
    constexpr std::uint64_t page = 4096;
    return {bidder, std::min(std::uint64_t(size) / page * page, remaining)};
}

}  // namespace

void Gauge::reset(Seconds round_trip, wireup::Time now) noexcept {
    const std::uint64_t outstanding = outstanding_;
    *this = {};
    round_trip_ = round_trip;
    ordered(outstanding, now);
}

void Gauge::ordered(std::uint64_t size, wireup::Time now) noexcept {
    if (outstanding_ == 0) {
        busy_since_ = now;
        was_idle_ = true;
    }
    outstanding_ += size;
}

Seconds Gauge::answered(std::uint64_t size, wireup::Time now) noexcept {
    Seconds took = std::max<Seconds>(now - std::exchange(busy_since_, now), 1us);
    if (std::exchange(was_idle_, false)) took = std::max(took - round_trip_, took / 4);
    const double before = is_known() ? rate() : 0;
    const Seconds horizon = memory + 8 * round_trip_;
    const double kept = horizon / (horizon + took);
    bytes_ = bytes_ * kept + double(size);
    time_ = time_ * kept + took;
    has_collapsed_ |= rate() < before / collapse;
    outstanding_ -= size;
    trial_left_ = std::min(trial_left_ - std::min(trial_left_, size), outstanding_);
    passed_over_ = {};
    return took;
}

std::uint64_t Gauge::begin_trial(std::uint64_t most) noexcept {
    if (outstanding_ > 0) return 0;
    auto size = double(most);
    if (bytes_ > 0 && !std::exchange(has_collapsed_, false)) {
        size = std::clamp(rate() * trial_length.count(), 2 * least_chunk, size);
        const Seconds rest(idle_time_per_trial_time * size / rate());
        if (passed_over_ < std::max(between_trials, rest)) return 0;
    }
    bytes_ = 0;
    time_ = {};
    return trial_left_ = std::uint64_t(size);
}

void Gauge::pass_over(Seconds time) noexcept {
    if (outstanding_ == 0) passed_over_ += time;
}

// A shaped link lets a first burst through at any speed. So it is never trusted with more than it
// has lately delivered.
double Gauge::window() const noexcept {
    const double wanted = rate() * (queue_length + 2 * round_trip_).count();
    return std::max(std::min(wanted, bytes_ / 2), least_window);
}

std::size_t fastest(std::span<const Bidder> bidders) noexcept {
    const auto rate = [](const Bidder& each) {
        return each.gauge->is_known() ? each.gauge->rate() : 0;
    };
    return std::size_t(std::ranges::max_element(bidders, {}, rate) - bidders.begin());
}

// The link that would be done soonest on its own takes what is left when the others, its helpers,
// have taken the shares with which all finish together.
std::optional<Award> award_chunk(std::span<const Bidder> bidders,
                                 std::uint64_t remaining) noexcept {
    std::optional<std::size_t> best;
    double alone = 0;
    auto work = double(remaining);
    double rates = 0;
    for (std::size_t i = 0; i < bidders.size(); ++i) {
        const Gauge& gauge = *bidders[i].gauge;
        if (!gauge.is_known()) continue;
        work += gauge.rate() * finish_time(gauge, 0);
        rates += gauge.rate();
        if (const double time = finish_time(gauge, double(remaining)); !best || time < alone) {
            best = i;
            alone = time;
        }
    }
    if (!best) {
        return can_take(bidders[0]) ? std::optional(whole_pages(0, least_window, remaining))
                                    : std::nullopt;
    }

    const double deadline = std::min(work / rates, alone / caution);
    for (std::size_t i = 0; i < bidders.size(); ++i) {
        const Gauge& gauge = *bidders[i].gauge;
        if (i == best || !gauge.is_known() || !can_take(bidders[i])) continue;
        const double share = gauge.rate() * (deadline - finish_time(gauge, 0));
        if (share >= least_chunk)
            return whole_pages(i, std::min(share, largest_piece(gauge)), remaining);
    }
    if (!can_take(bidders[*best])) return std::nullopt;
    return whole_pages(*best, largest_piece(*bidders[*best].gauge), remaining);
}

}  // namespace ferry::session
