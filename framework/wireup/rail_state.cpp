#include "framework/wireup/rail_state.hpp"

namespace ferry::wireup {
namespace {

using namespace std::chrono_literals;

// Long enough for the other end to have heard that a lane is gone.
constexpr Duration first_redial_delay = 100ms;
// This is short, so that a rail that has come back is not reported as lost.
constexpr Duration longest_redial_delay_while_down = 500ms;
constexpr Duration first_hold_down = 1s;

}  // namespace

void RailState::left_service(bool stalled, Time now) noexcept {
    const Duration longest_hold_down = 2 * timeouts_.connect;
    if (now - served_since_ > longest_hold_down) stalls_ = 0;
    if (stalled)
        held_down_until_ = now + exponential_backoff(first_hold_down, stalls_++, longest_hold_down);
    // Each try of a fabric's rail ends here, and must not make its outage seem new.
    if (!rail.fabric || !is_down()) {
        down_since_ = now;
        failed_dials_ = 0;
    }
    ++failures_in_outage_;
    redial_at_ = now + first_redial_delay;
}

void RailState::dial_failed(Time now) noexcept {
    redial_at_ =
        now + exponential_backoff(first_redial_delay, ++failed_dials_,
                                  is_down() && !rail.fabric ? longest_redial_delay_while_down
                                                            : timeouts_.attempt());
}

}  // namespace ferry::wireup
