// The time for deadlines. It stands still while this process is stopped or starved, since a peer
// that nobody has been dialing or listening to has not failed.
#pragma once

#include <algorithm>

#include "framework/base/name.hpp"

namespace ferry::wireup {

class PausableClock {
public:
    /// A stop takes up to two strides from a deadline, and each stride costs a wake-up.
    explicit PausableClock(Duration stride) noexcept : stride_(stride) {}

    /// `real` is the system's time.
    Time now(Time real) noexcept {
        if (const Time time = real - slept_; time > due_) slept_ += time - due_;
        return real - slept_;
    }

    /// How long to sleep, on the way to `event`. Being later than that counts as a stop.
    Duration sleep_until(Time event, Time now) noexcept {
        const Duration sleep = std::min(event - now, stride_);
        due_ = event == never ? never : now + sleep + stride_;
        return sleep;
    }

private:
    Duration stride_;
    Time due_ = never;
    Duration slept_{};
};

}  // namespace ferry::wireup
