#include "framework/base/event_fds.hpp"

#include <sys/eventfd.h>
#include <sys/timerfd.h>

namespace ferry {

EventFd::EventFd()
    : descriptor_(Descriptor::open([] { return eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK); })) {
    if (!descriptor_) throw std::system_error(last_error(), "eventfd");
}

void EventFd::signal() const noexcept {
    eventfd_write(descriptor(), 1);
}

void EventFd::clear() const noexcept {
    eventfd_t count = 0;
    eventfd_read(descriptor(), &count);
}

TimerFd::TimerFd()
    : descriptor_(Descriptor::open(
          [] { return timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK); })) {
    if (!descriptor_) throw std::system_error(last_error(), "timerfd_create");
}

void TimerFd::start(std::chrono::microseconds delay) const noexcept {
    const itimerspec once{{}, {delay.count() / 1'000'000, delay.count() % 1'000'000 * 1000}};
    timerfd_settime(descriptor(), 0, &once, nullptr);
}

void TimerFd::clear() const noexcept {
    start({});
}

Epoll::Epoll() : descriptor_(Descriptor::open([] { return epoll_create1(EPOLL_CLOEXEC); })) {
    if (!descriptor_) throw std::system_error(last_error(), "epoll_create1");
}

void Epoll::add(int descriptor, std::uint32_t events, void* owner) {
    epoll_event event{events, {.ptr = owner}};
    if (epoll_ctl(descriptor_.get(), EPOLL_CTL_ADD, descriptor, &event) != 0) {
        throw std::system_error(last_error(), "epoll_ctl");
    }
}

void Epoll::remove(int descriptor) noexcept {
    epoll_ctl(descriptor_.get(), EPOLL_CTL_DEL, descriptor, nullptr);
}

std::span<epoll_event> Epoll::ready(std::span<epoll_event> room) const noexcept {
    const int count = epoll_wait(descriptor(), room.data(), static_cast<int>(room.size()), 0);
    return room.first(count < 0 ? 0 : std::size_t(count));
}

}  // namespace ferry
