// Owners of the kernel's means of waiting: an eventfd, a timerfd and an epoll set.
#pragma once

#include <ferry/component.hpp>

#include <sys/epoll.h>

namespace ferry {

/// Readable from signal() until the next clear(). Any thread.
class EventFd {
public:
    EventFd();

    void signal() const noexcept;
    void clear() const noexcept;
    [[nodiscard]] int descriptor() const noexcept { return descriptor_.get(); }

private:
    Descriptor descriptor_;
};

/// Becomes readable some time after start(), so that starting it causes no context switch.
class TimerFd {
public:
    TimerFd();

    void start(std::chrono::microseconds delay) const noexcept;
    void clear() const noexcept;
    [[nodiscard]] int descriptor() const noexcept { return descriptor_.get(); }

private:
    Descriptor descriptor_;
};

/// Readable while any of its members is ready.
class Epoll {
public:
    Epoll();

    void add(int descriptor, std::uint32_t events, void* owner);
    void remove(int descriptor) noexcept;
    /// Fills the start of `room` with members that are ready, and returns those. Does not wait.
    [[nodiscard]] std::span<epoll_event> ready(std::span<epoll_event> room) const noexcept;
    [[nodiscard]] int descriptor() const noexcept { return descriptor_.get(); }

private:
    Descriptor descriptor_;
};

}  // namespace ferry
