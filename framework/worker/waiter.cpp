#include "framework/worker/waiter.hpp"

#include <poll.h>

namespace ferry::worker {
namespace {

// The spin before a sleep is several times what a wake-up takes. Otherwise two ranks that have each
// slept once would keep one another waiting just long enough to sleep again.
constexpr auto spin = std::chrono::microseconds(250);
constexpr unsigned polls_per_clock_read = 64;

}  // namespace

Status Waiter::wait(ferry_condition* ready, void* user, std::chrono::milliseconds timeout) {
    if (worker_.is_in_callback()) return FERRY_INVALID;
    const unsigned first_epoch = worker_.wakeup().epoch();
    const Time deadline = timeout.count() < 0 ? never : Clock::now() + timeout;
    Time idle_since = never;
    for (unsigned polls = 1;; ++polls) {
        const Worker::Pass pass = progress();
        const unsigned epoch = worker_.wakeup().epoch();
        if (ready != nullptr ? ready(user) != 0 : epoch != first_epoch) return FERRY_DONE;
        if (pass.moved || pass.events > 0) idle_since = never;
        const bool may_be_late = timeout.count() == 0 || (timeout.count() > 0 && pass.moved);
        if (polls % polls_per_clock_read != 0 && !may_be_late) continue;

        const Time now = Clock::now();
        if (now >= deadline) return FERRY_TIMEOUT;
        idle_since = std::min(idle_since, now);
        if (now - idle_since >= spin) sleep(epoch, deadline);
    }
}

// Returns at once if callbacks have run since `epoch`.
void Waiter::sleep(unsigned epoch, Time deadline) {
    const poll::Wakeup& wakeup = worker_.wakeup();
    std::unique_lock lock(mutex_);
    if (has_leader_) {
        leader_left_.wait_until(lock, deadline,
                                [&] { return !has_leader_ || wakeup.epoch() != epoch; });
        return;
    }
    const Worker::Arming arming = worker_.arm(poll::Wakeup::Sleeper::internal);
    if (arming == Worker::Arming::callback_running) leader_left_.wait_for(lock, spin);
    if (arming != Worker::Arming::done || wakeup.epoch() != epoch) return;
    has_leader_ = true;
    lock.unlock();

    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
    pollfd readable{wakeup.descriptor(poll::Wakeup::Sleeper::internal), POLLIN, 0};
    ::poll(&readable, 1, deadline == never ? -1 : static_cast<int>(std::max<long>(left, 0)));

    lock.lock();
    has_leader_ = false;
    leader_left_.notify_all();
}

}  // namespace ferry::worker
