// Gives the core away when a poll finds nothing and somebody else needs it.
//
// No count of cores can tell a rank that is bound to a core of its own from one that shares it. So
// the idler asks the scheduler: now and then it yields, and sees whether anybody took the turn.
// A quota is different, since spinning uses it up though cores are free. Under one, it naps.
#pragma once

#include <atomic>

#include "framework/base/log.hpp"
#include "framework/base/name.hpp"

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
        if (is_oversubscribed() ? polls % polls_per_yield == 0 : polls % polls_per_look == 0)
            give_way(polls);
    }

private:
    // Reading the clock costs about as much as three empty polls.
    static constexpr unsigned polls_per_look = 64;
    // A yield costs as much as a hundred. More between two would keep the other ranks waiting.
    static constexpr unsigned polls_per_yield = 4;
    static constexpr int oversubscribed_score = 2;

    [[nodiscard]] bool is_oversubscribed() const noexcept {
        return score_.load(std::memory_order_relaxed) >= oversubscribed_score;
    }
    [[gnu::noinline]] void give_way(unsigned polls) noexcept;
    void probe() noexcept;

    Log& log_;
    bool over_quota_ = false;
    std::atomic<unsigned> idle_polls_{0};
    std::atomic<unsigned> yields_{0};
    std::atomic<int> score_{0};  // Up for a probe that another thread took, down for one not taken.
    std::atomic<Time> last_look_{};
    std::atomic<bool> announced_{false};
};

}  // namespace ferry::worker
