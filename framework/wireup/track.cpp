#include "framework/wireup/track.hpp"

namespace ferry::wireup {
namespace {

using namespace std::chrono_literals;

// Long enough for the other end to have heard that a lane is gone.
constexpr Duration first_rest = 100ms;
// So that one that has come back is not taken for lost.
constexpr Duration longest_rest_while_down = 500ms;
constexpr Duration first_bar = 1s;

Duration doubled(Duration first, unsigned times, Duration most) {
    return std::min(first * (1 << std::min(times, 20U)), most);
}

}  // namespace

void Track::left_service(bool stalled, Time now) noexcept {
    const Duration longest_bar = 2 * patience_.connect;
    if (now - served_since_ > longest_bar) stalls_ = 0;
    if (stalled) barred_until_ = now + doubled(first_bar, stalls_++, longest_bar);
    down_since_ = now;
    failed_dials_ = 0;
    rests_until_ = now + first_rest;
}

void Track::dial_failed(Time now) noexcept {
    rests_until_ = now + doubled(first_rest, ++failed_dials_,
                                 is_down() ? longest_rest_while_down : patience_.attempt());
}

}  // namespace ferry::wireup
