// The descriptor on which the application sleeps. It is readable when a cold endpoint stirs, and
// when another thread has done, or left waiting, something that the sleeper should know of.
#pragma once

#include <atomic>

#include "framework/core/events.hpp"

namespace ferry::core {

class Wakeup {
public:
    explicit Wakeup(int poller_descriptor) {
        epoll_.add(poller_descriptor, EPOLLIN, nullptr);
        epoll_.add(bell_.descriptor(), EPOLLIN, nullptr);
    }

    // With the gate held, which orders all of these.
    void arm() noexcept {
        if (std::exchange(rung_, false)) bell_.clear();
        armed_ = true;
    }
    void disarm() noexcept { armed_ = false; }
    void wake() noexcept {
        if (!std::exchange(armed_, false)) return;
        bell_.ring();
        rung_ = true;
    }
    /// Callbacks have run.
    void count_events() noexcept {
        epoch_.store(epoch_.load(std::memory_order_relaxed) + 1, std::memory_order_release);
        wake();
    }

    // Any thread.
    /// Changes after callbacks have run. Acquire pairs with count_events(), to show what they did.
    [[nodiscard]] unsigned epoch() const noexcept { return epoch_.load(std::memory_order_acquire); }
    [[nodiscard]] int descriptor() const noexcept { return epoll_.descriptor(); }

private:
    Bell bell_;
    Epoll epoll_;
    bool armed_ = false;
    bool rung_ = false;
    std::atomic<unsigned> epoch_{0};
};

}  // namespace ferry::core
