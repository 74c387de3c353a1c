// Times the wait for a peer's reply to an RMA packet. A peer that lets it expire is probably
// computing, and its progress thread must be woken. Runs under the worker's lock.
#pragma once

#include <algorithm>
#include <chrono>

namespace ferry::sm {

class ReplyTimeout {
public:
    /// Call after each poll that has found nothing. The timeout doubles whenever it expires.
    bool has_expired() noexcept {
        if (empty_polls_ < polls_before_timing) return ++empty_polls_, false;
        const Clock::time_point now = Clock::now();
        const bool is_running = length_ != Clock::duration();
        if (is_running && now < deadline_) return false;
        length_ = std::clamp<Clock::duration>(2 * length_, shortest, longest);
        deadline_ = now + length_;
        return is_running;
    }
    /// The peer has replied.
    void reset() noexcept { *this = {}; }

private:
    using Clock = std::chrono::steady_clock;

    // Waking the peer's progress thread costs the peer about a tenth of this.
    static constexpr std::chrono::microseconds shortest{200};
    static constexpr std::chrono::microseconds longest{10'000};
    // A prompt reply comes within so many polls, each of which reading the clock would lengthen.
    static constexpr unsigned polls_before_timing = 8;

    unsigned empty_polls_ = 0;
    Clock::duration length_{};
    Clock::time_point deadline_{};
};

}  // namespace ferry::sm
