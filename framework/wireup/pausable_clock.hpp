// The clock for the connection manager's deadlines, on the progress thread. It pauses while this
// process is stopped or starved of CPU, so that peers are not blamed for that time.
#pragma once

#include <algorithm>

#include "framework/base/name.hpp"

namespace ferry::wireup {

class PausableClock {
public:
    /// A stop uses up to two strides of a deadline, and each stride costs a wake-up.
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
