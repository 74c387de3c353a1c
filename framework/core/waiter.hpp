// Progress as the application asks for it: one poll, or polls and sleeps until a condition holds.
#pragma once

#include <condition_variable>

#include "framework/core/engine.hpp"
#include "framework/core/idler.hpp"

namespace ferry::core {

class Waiter {
public:
    Waiter(Engine& engine, std::uint32_t local_ranks, Log& log)
        : engine_(engine), idler_(local_ranks, log) {}

    Engine::Turn progress() {
        const Engine::Turn turn = engine_.progress();
        idler_.after_poll(turn.moved || turn.events > 0);
        return turn;
    }
    bool glance() noexcept {
        const bool is_quiet = engine_.glance();
        if (is_quiet) idler_.after_poll(false);
        return is_quiet;
    }
    /// Then a host's own yields would save nothing.
    [[nodiscard]] bool must_nap() const noexcept { return idler_.is_over_quota(); }
    Status wait(ferry_condition* ready, void* user, std::chrono::milliseconds timeout);

private:
    void sleep(unsigned epoch, wireup::Time deadline);

    Engine& engine_;
    Idler idler_;
    // One thread sleeps on the descriptor, and the others until it wakes.
    std::mutex mutex_;
    std::condition_variable leader_left_;
    bool has_leader_ = false;
};

}  // namespace ferry::core
