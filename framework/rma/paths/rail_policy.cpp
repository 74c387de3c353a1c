#include "framework/rma/paths/rail_policy.hpp"

namespace ferry::rma {
namespace {

using namespace std::chrono_literals;

// The measuring pair has the rail to itself, and shares the best link with the other pairs. So the
// rail must do better than least_useful_rail to be worth their while.
constexpr double least_shared_ratio = 1.0 / 4;
// An update costs six system calls. The first come sooner, since a result is then on its way.
constexpr Duration first_update_interval = 5ms;
constexpr Duration longest_update_interval = 1s;
// An idle pair hands the measuring on: soon if it has no result, and else before that goes stale.
constexpr unsigned idle_seconds_without_result = 2;
constexpr unsigned idle_seconds_if_slow = 60;

}  // namespace

void RailPolicy::update(Time now) noexcept {
    idle_seconds_ = 0;
    if (!is_allowed_ || measures() || now < next_update_) return;
    next_update_ =
        now + exponential_backoff(first_update_interval, updates_++, longest_update_interval);
    has_measured_ = false;
    is_fast_ = !measuring_.try_hold() && fast_.is_set();
}

void RailPolicy::on_measured(double ratio) noexcept {
    if (!measures()) return;
    has_measured_ = true;
    // The gap keeps a rate near the limit from costing system calls at every chunk.
    if (ratio >= least_shared_ratio) {
        fast_.try_hold();
    } else if (ratio < least_shared_ratio / 2) {
        fast_.release();
    }
}

bool RailPolicy::housekeeping() noexcept {
    if (!measures() || fast_.is_held()) return false;
    if (++idle_seconds_ > (has_measured_ ? idle_seconds_if_slow : idle_seconds_without_result))
        measuring_.release();
    return measures();
}

}  // namespace ferry::rma
