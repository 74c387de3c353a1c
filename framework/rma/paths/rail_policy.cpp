#include "framework/rma/paths/rail_policy.hpp"

#include "framework/base/name.hpp"

namespace ferry::rma {
namespace {

using namespace std::chrono_literals;

// The measuring pair has the rail to itself, but shares the session's rail with the host's other
// ranks. So the more ranks there are, the better the rail must seem. With a higher limit, a rail
// that is as good as the session's would be refused while those ranks were idle.
constexpr std::uint32_t max_counted_ranks = 6;
// The other pairs' lanes and first chunks have a cost, so the rail must be this much better still.
constexpr double margin_for_sharing = 2;
// An update costs six system calls. The first come sooner, since a result is then on its way.
constexpr Duration first_update_interval = 5ms;
constexpr Duration longest_update_interval = 1s;
// An idle pair hands the measuring on: soon if it has no result, and else before that goes stale.
constexpr unsigned idle_seconds_without_result = 2;
constexpr unsigned idle_seconds_if_slow = 60;

}  // namespace

RailPolicy::RailPolicy(std::uint64_t id, std::uint32_t local_ranks, bool is_speed_known) noexcept
    : needs_measuring_(id != 0 && !is_speed_known),
      min_ratio_(min_rail_bandwidth_ratio * std::clamp(local_ranks, 1U, max_counted_ranks)),
      is_fast_(id != 0 && is_speed_known),
      measuring_(id, 'm'),
      fast_(id, 'f') {}

void RailPolicy::update(Time now) noexcept {
    idle_seconds_ = 0;
    if (!needs_measuring_ || measures() || now < next_update_) return;
    next_update_ =
        now + exponential_backoff(first_update_interval, updates_++, longest_update_interval);
    has_measured_ = false;
    is_fast_ = !measuring_.try_hold() && fast_.is_set();
}

bool RailPolicy::on_measured(double ratio) noexcept {
    if (!measures()) return ratio >= min_rail_bandwidth_ratio;
    has_measured_ = true;
    if (ratio >= margin_for_sharing * min_ratio_) fast_.try_hold();
    if (ratio < min_rail_bandwidth_ratio) fast_.release();
    return fast_.is_held() || ratio >= min_ratio_;
}

bool RailPolicy::housekeeping() noexcept {
    if (!measures() || fast_.is_held()) return false;
    if (++idle_seconds_ > (has_measured_ ? idle_seconds_if_slow : idle_seconds_without_result))
        measuring_.release();
    return measures();
}

}  // namespace ferry::rma
