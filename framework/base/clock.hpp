// The monotonic clock that all of the library's times are on, and exponential back-off.
#pragma once

#include <algorithm>
#include <chrono>

namespace ferry {

using Clock = std::chrono::steady_clock;
using Time = Clock::time_point;
using Duration = Clock::duration;

inline constexpr Time never = Time::max();

/// `first`, doubled so many times, and no more than `most`.
constexpr Duration exponential_backoff(Duration first, unsigned doublings, Duration most) noexcept {
    return std::min(first * (1 << std::min(doublings, 20U)), most);
}

}  // namespace ferry
