#include "wait_object.hpp"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <thread>

namespace ferry::libfabric {
namespace {

using namespace std::chrono_literals;

// Several times what a wake-up takes, as in ferry_wait.
constexpr auto spin_before_sleep = 250us;
// A second sleeper could clear the first one's wake-up, so it naps for this long instead.
constexpr auto nap = 1ms;

Descriptor open_or_throw(const std::function<int()>& create) {
    Descriptor opened = Descriptor::open(create);
    if (!opened) throw std::system_error(last_error());
    return opened;
}

}  // namespace

WaitObject::WaitObject(fi_wait_obj kind, const bool& is_threaded)
    : is_threaded_(is_threaded),
      has_descriptor_(kind == FI_WAIT_FD || kind == FI_WAIT_UNSPEC),
      event_(open_or_throw([] { return eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK); })),
      epoll_(open_or_throw([] { return epoll_create1(EPOLL_CLOEXEC); })) {
    if (!has_descriptor_ && kind != FI_WAIT_NONE && kind != FI_WAIT_YIELD) throw_unsupported();
    watch(event_.get());
}

void WaitObject::watch(int descriptor) {
    epoll_event readable{EPOLLIN, {}};
    if (epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, descriptor, &readable) != 0)
        throw std::system_error(last_error());
}

void WaitObject::add(Context& context) {
    const std::lock_guard turn(turnstile_);
    const std::lock_guard lock(mutex_);
    if (std::ranges::count(contexts_, context.handle()) > 0) return;
    watch(ferry_wait_descriptor(context.handle()));
    contexts_.push_back(context.handle());
    wake();  // The context is not armed.
}

void WaitObject::remove(Context& context) noexcept {
    const std::lock_guard turn(turnstile_);
    const std::lock_guard lock(mutex_);
    epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, ferry_wait_descriptor(context.handle()), nullptr);
    std::erase(contexts_, context.handle());
}

void WaitObject::wake() noexcept {
    is_armed_.store(false, std::memory_order_relaxed);
    eventfd_write(event_.get(), 1);
}

bool WaitObject::arm() noexcept {
    eventfd_t count = 0;
    eventfd_read(event_.get(), &count);
    is_armed_.store(true, std::memory_order_relaxed);
    const std::shared_lock lock = share();
    return std::ranges::all_of(contexts_,
                               [](ferry_context* each) { return ferry_arm(each) == FERRY_DONE; });
}

bool WaitObject::wait_until(const std::function<bool()>& is_ready, int timeout_ms) noexcept {
    const Clock::time_point start = Clock::now();
    const Clock::time_point deadline =
        timeout_ms < 0 ? Clock::time_point::max() : start + std::chrono::milliseconds(timeout_ms);
    for (Clock::time_point spin_ends = start + spin_before_sleep; !is_ready();) {
        progress();
        if (is_ready()) break;
        const Clock::time_point now = Clock::now();
        if (now >= deadline) return false;
        if (now < spin_ends) continue;
        if (sleep(is_ready, deadline)) break;
        spin_ends = Clock::now() + spin_before_sleep;
    }
    return true;
}

bool WaitObject::sleep(const std::function<bool()>& is_ready, Clock::time_point deadline) noexcept {
    const std::unique_lock lock(sleeper_, std::try_to_lock);
    if (!lock) std::this_thread::sleep_for(nap);
    if (!lock || !arm()) return false;
    if (is_ready()) return true;
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
    pollfd readable{epoll_.get(), POLLIN, 0};
    poll(&readable, 1, int(std::clamp<std::int64_t>(left.count(), 0, INT32_MAX)));
    return false;
}

int WaitObject::control(int command, void* argument) const noexcept {
    if (command != FI_GETWAIT && command != FI_GETWAITOBJ) return -FI_ENOSYS;
    if (!has_descriptor_) return -FI_ENODATA;
    if (command == FI_GETWAIT) *static_cast<int*>(argument) = epoll_.get();
    if (command == FI_GETWAITOBJ) *static_cast<fi_wait_obj*>(argument) = FI_WAIT_FD;
    return 0;
}

}  // namespace ferry::libfabric
