#include "framework/wireup/rail_state.hpp"

namespace ferry::wireup {
namespace {

using namespace std::chrono_literals;

// Long enough for the other end to have heard that a lane is gone.
constexpr Duration first_rest = 100ms;
// So that one that has come back is not taken for lost.
constexpr Duration longest_rest_while_down = 500ms;
constexpr Duration first_hold_down = 1s;

}  // namespace

void RailState::left_service(bool stalled, Time now) noexcept {
    const Duration longest_hold_down = 2 * timeouts_.connect;
    if (now - served_since_ > longest_hold_down) stalls_ = 0;
    if (stalled)
        held_down_until_ = now + exponential_backoff(first_hold_down, stalls_++, longest_hold_down);
    down_since_ = now;
    failed_dials_ = 0;
    rests_until_ = now + first_rest;
}

void RailState::dial_failed(Time now) noexcept {
    rests_until_ =
        now + exponential_backoff(first_rest, ++failed_dials_,
                                  is_down() ? longest_rest_while_down : timeouts_.attempt());
}

}  // namespace ferry::wireup
