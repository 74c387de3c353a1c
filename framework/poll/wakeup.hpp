// The descriptor on which the application sleeps. It becomes readable when a cold endpoint is
// ready, and when another thread has run callbacks or left some for the sleeper to run.
#pragma once

#include <atomic>

#include "framework/poll/poller.hpp"

namespace ferry::poll {

class Wakeup {
public:
    /// Each has a descriptor of its own, so that neither can clear the other's wake-up.
    enum class Sleeper { internal, external };

    explicit Wakeup(const Poller& poller) {
        for (Alarm& alarm : alarms_) {
            alarm.epoll.add(poller.sockets().descriptor(), EPOLLIN, nullptr);
            alarm.epoll.add(poller.notifications().descriptor(), EPOLLIN, nullptr);
            alarm.epoll.add(alarm.event.descriptor(), EPOLLIN, nullptr);
        }
    }

    // These need the worker's lock, which orders them.
    void arm(Sleeper sleeper) noexcept {
        Alarm& alarm = alarms_[std::size_t(sleeper)];
        if (std::exchange(alarm.signalled, false)) alarm.event.clear();
        alarm.armed = true;
    }
    [[nodiscard]] bool is_armed() const noexcept { return alarms_[0].armed || alarms_[1].armed; }
    void disarm() noexcept {
        for (Alarm& alarm : alarms_) alarm.armed = false;
    }
    void wake() noexcept {
        for (Alarm& alarm : alarms_) {
            if (!std::exchange(alarm.armed, false)) continue;
            alarm.event.signal();
            alarm.signalled = true;
        }
    }
    /// Callbacks have run.
    void count_events() noexcept {
        epoch_.store(epoch_.load(std::memory_order_relaxed) + 1, std::memory_order_release);
        wake();
    }

    // Any thread.
    /// Changes after callbacks have run. Acquire pairs with count_events(), to show what they did.
    [[nodiscard]] unsigned epoch() const noexcept { return epoch_.load(std::memory_order_acquire); }
    [[nodiscard]] int descriptor(Sleeper sleeper) const noexcept {
        return alarms_[std::size_t(sleeper)].epoll.descriptor();
    }

private:
    struct Alarm {
        EventFd event;
        Epoll epoll;
        bool armed = false;
        bool signalled = false;
    };

    std::array<Alarm, 2> alarms_;
    std::atomic<unsigned> epoch_{0};
};

}  // namespace ferry::poll
