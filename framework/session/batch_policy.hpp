// Decides which sends of a burst share a write. A burst is the sends between two polls. Batching
// them saves system calls, but delays them if the application computes before it polls. So the
// policy measures that delay, and writes the sends of such bursts one by one. Needs the worker's
// lock.
#pragma once

#include <cstddef>
#include <utility>

#include "framework/base/clock.hpp"

namespace ferry::session {

class BatchPolicy {
public:
    /// A batch is written once it has `limit` bytes. `clock` is read only within a burst.
    explicit BatchPolicy(std::size_t limit, Time (*clock)() noexcept = Clock::now) noexcept
        : limit_(limit), clock_(clock) {}

    /// Whether the send that has just brought the unwritten bytes to this many may wait.
    bool holds_back(std::size_t unwritten) noexcept {
        if (burst_++ == 0) return false;  // The first leaves at once, for latency.
        const bool holds = burst_ > unbatched_ && unwritten < limit_;
        // Reading the clock would take a third of the time of a small send that is batched.
        if (!holds || burst_ == unbatched_ + 1) {
            timed_at_ = clock_();
            timed_send_ = burst_;
            timed_bytes_ = unwritten;
        }
        bytes_ = unwritten;
        return holds;
    }

    /// The application polls, or the progress thread writes what it has left behind.
    void end_burst() noexcept {
        const unsigned burst = std::exchange(burst_, 0);
        if (burst < 2) return;
        const Duration away = clock_() - timed_at_ - (burst - timed_send_) * batched_send_time -
                              Duration::rep(bytes_ + timed_bytes_) * byte_time;
        if (away > (burst + 1) * write_time) {
            if (burst > unbatched_) unbatched_ = 2 * burst;
            prompt_bursts_ = 0;
        } else if (++prompt_bursts_ == prompt_bursts_to_batch_again) {
            unbatched_ = 1;
        }
    }

private:
    // Generous estimates, so that a sender that is only slow is not taken to have been computing.
    static constexpr std::chrono::microseconds write_time{4};
    static constexpr std::chrono::nanoseconds batched_send_time{300};
    static constexpr std::chrono::nanoseconds byte_time{2};  // To pack a strided byte and write it.
    // Fewer would let a program that alternates two kinds of burst keep delaying one of them.
    static constexpr unsigned prompt_bursts_to_batch_again = 8;

    std::size_t limit_;
    Time (*clock_)() noexcept;
    unsigned burst_ = 0;
    unsigned unbatched_ = 1;  // So many sends of each burst are written one by one.
    unsigned prompt_bursts_ = 0;
    unsigned timed_send_ = 0;
    std::size_t timed_bytes_ = 0;
    std::size_t bytes_ = 0;
    Time timed_at_{};
};

}  // namespace ferry::session
