// Yields the core when a poll finds nothing and the core is oversubscribed.
//
// Counting cores cannot tell a rank that has a core of its own from one that shares it. So the
// policy probes the scheduler: now and then it yields, and checks whether another thread ran. Under
// a cgroup CPU quota it sleeps briefly instead, since spinning uses up the quota even when cores
// are free.
#pragma once

#include <atomic>

#include "framework/base/clock.hpp"
#include "framework/base/log.hpp"

namespace ferry::worker {

/// Any thread. Its atomics are estimates, and order nothing.
class YieldPolicy {
public:
    YieldPolicy(std::uint32_t local_ranks, Log& log);

    [[nodiscard]] bool is_over_quota() const noexcept { return over_quota_; }
    void after_poll(bool found_work) noexcept {
        const unsigned polls = found_work ? 0 : idle_polls_.load(std::memory_order_relaxed) + 1;
        idle_polls_.store(polls, std::memory_order_relaxed);
        if (found_work) return;
        if (is_oversubscribed() ? polls % polls_per_yield == 0 : polls % polls_per_clock_read == 0)
            yield_or_sleep(polls);
    }

private:
    // Reading the clock costs about as much as three empty polls.
    static constexpr unsigned polls_per_clock_read = 64;
    // A yield costs about 100 empty polls. Yielding less often would keep other ranks waiting.
    static constexpr unsigned polls_per_yield = 4;
    static constexpr int oversubscribed_score = 2;

    [[nodiscard]] bool is_oversubscribed() const noexcept {
        return score_.load(std::memory_order_relaxed) >= oversubscribed_score;
    }
    [[gnu::noinline]] void yield_or_sleep(unsigned polls) noexcept;
    void test_oversubscription() noexcept;

    Log& log_;
    bool over_quota_ = false;
    std::atomic<unsigned> idle_polls_{0};
    std::atomic<unsigned> yields_{0};
    std::atomic<int> score_{0};  // Rises when a probe lets another thread run, and else falls.
    std::atomic<Time> last_clock_read_{};
    std::atomic<bool> announced_{false};
};

}  // namespace ferry::worker
