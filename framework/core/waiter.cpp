#include "framework/core/waiter.hpp"

#include <poll.h>

namespace ferry::core {
namespace {

using wireup::Clock;
using wireup::Time;

// Several times what a wake-up takes. Otherwise two ranks that have each slept once would keep
// one another waiting just long enough to sleep again.
constexpr auto spin = std::chrono::microseconds(250);
constexpr unsigned polls_per_look_at_clock = 64;

}  // namespace

Status Waiter::wait(ferry_condition* ready, void* user, std::chrono::milliseconds timeout) {
    if (engine_.is_in_callback()) return FERRY_INVALID;
    const unsigned first_epoch = engine_.wakeup().epoch();
    const Time deadline = timeout.count() < 0 ? wireup::never : Clock::now() + timeout;
    Time idle_since = wireup::never;
    for (unsigned polls = 1;; ++polls) {
        const Engine::Turn turn = progress();
        const unsigned epoch = engine_.wakeup().epoch();
        if (ready != nullptr ? ready(user) != 0 : epoch != first_epoch) return FERRY_DONE;
        if (turn.moved || turn.events > 0) idle_since = wireup::never;
        const bool may_be_late = timeout.count() == 0 || (timeout.count() > 0 && turn.moved);
        if (polls % polls_per_look_at_clock != 0 && !may_be_late) continue;

        const Time now = Clock::now();
        if (now >= deadline) return FERRY_TIMEOUT;
        idle_since = std::min(idle_since, now);
        if (now - idle_since >= spin) sleep(epoch, deadline);
    }
}

// Returns at once if callbacks have run since `epoch`.
void Waiter::sleep(unsigned epoch, Time deadline) {
    const Wakeup& wakeup = engine_.wakeup();
    std::unique_lock lock(mutex_);
    if (has_leader_) {
        leader_left_.wait_until(lock, deadline,
                                [&] { return !has_leader_ || wakeup.epoch() != epoch; });
        return;
    }
    const Engine::Arming arming = engine_.arm(Wakeup::Sleeper::waiter);
    if (arming == Engine::Arming::callback_running) leader_left_.wait_for(lock, spin);
    if (arming != Engine::Arming::done || wakeup.epoch() != epoch) return;
    has_leader_ = true;
    lock.unlock();

    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
    pollfd readable{wakeup.descriptor(Wakeup::Sleeper::waiter), POLLIN, 0};
    poll(&readable, 1, deadline == wireup::never ? -1 : static_cast<int>(std::max<long>(left, 0)));

    lock.lock();
    has_leader_ = false;
    leader_left_.notify_all();
}

}  // namespace ferry::core
