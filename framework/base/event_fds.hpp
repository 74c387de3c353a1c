// Owners of the kernel's means of waiting: an eventfd, a timerfd and an epoll set.
#pragma once

#include <ferry/component.hpp>

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>

namespace ferry {

class WaitDescriptor {
public:
    [[nodiscard]] int descriptor() const noexcept { return descriptor_.get(); }

protected:
    WaitDescriptor(const char* call, int (*create)()) : descriptor_(Descriptor::open(create)) {
        if (!descriptor_) throw std::system_error(last_error(), call);
    }

private:
    Descriptor descriptor_;
};

/// Readable from signal() until the next clear(). Any thread.
struct EventFd : WaitDescriptor {
    EventFd() : WaitDescriptor("eventfd", [] { return eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK); }) {}

    void signal() const noexcept { eventfd_write(descriptor(), 1); }
    void clear() const noexcept {
        eventfd_t count = 0;
        eventfd_read(descriptor(), &count);
    }
};

/// Becomes readable some time after start(), so that starting it causes no context switch.
struct TimerFd : WaitDescriptor {
    TimerFd()
        : WaitDescriptor("timerfd_create", [] {
              return timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
          }) {}

    void start(std::chrono::microseconds delay) const noexcept {
        const itimerspec once{{}, {delay.count() / 1'000'000, delay.count() % 1'000'000 * 1000}};
        timerfd_settime(descriptor(), 0, &once, nullptr);
    }
    void clear() const noexcept { start({}); }
};

/// Readable while any of its members is ready.
struct Epoll : WaitDescriptor {
    Epoll() : WaitDescriptor("epoll_create1", [] { return epoll_create1(EPOLL_CLOEXEC); }) {}

    void add(int member, std::uint32_t events, void* owner) {
        epoll_event event{events, {.ptr = owner}};
        if (epoll_ctl(descriptor(), EPOLL_CTL_ADD, member, &event) != 0)
            throw std::system_error(last_error(), "epoll_ctl");
    }
    void modify(int member, std::uint32_t events) noexcept {
        epoll_event event{events, {}};
        epoll_ctl(descriptor(), EPOLL_CTL_MOD, member, &event);
    }
    void remove(int member) noexcept { epoll_ctl(descriptor(), EPOLL_CTL_DEL, member, nullptr); }
    /// Fills the start of `room` with members that are ready, and returns those. Does not wait.
    [[nodiscard]] std::span<epoll_event> ready(std::span<epoll_event> room) const noexcept {
        const int count = epoll_wait(descriptor(), room.data(), static_cast<int>(room.size()), 0);
        return room.first(count < 0 ? 0 : std::size_t(count));
    }
};

}  // namespace ferry
