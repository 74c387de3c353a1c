// Progress on the application's threads: one pass, or spinning and then sleeping for a condition.
#pragma once

#include <condition_variable>

#include "framework/worker/worker.hpp"
#include "framework/worker/yield_policy.hpp"

namespace ferry::worker {

class Waiter {
public:
    Waiter(Worker& worker, std::uint32_t local_ranks, Log& log)
        : worker_(worker), yield_policy_(local_ranks, log) {}

    Worker::Pass progress() {
        const Worker::Pass pass = worker_.progress();
        yield_policy_.after_poll(pass.moved || pass.events > 0);
        return pass;
    }
    /// Under a CPU quota the host runtime's own yields save nothing, so ferry must sleep for it.
    [[nodiscard]] bool is_over_quota() const noexcept { return yield_policy_.is_over_quota(); }
    Status wait(ferry_condition* ready, void* user, std::chrono::milliseconds timeout);

private:
    void sleep(unsigned epoch, Time deadline);

    Worker& worker_;
    YieldPolicy yield_policy_;
    // One thread, the leader, sleeps on the descriptor. The others wait until it wakes.
    std::mutex mutex_;
    std::condition_variable leader_left_;
    bool has_leader_ = false;
};

}  // namespace ferry::worker
