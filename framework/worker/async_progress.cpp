#include "framework/worker/async_progress.hpp"

namespace ferry::worker {
namespace {

using poll::AsyncTimer;

// How long a notification is left to an application that may still be polling. Its sender is
// waiting.
constexpr std::chrono::microseconds notification_grace{100};

}  // namespace

AsyncProgress::AsyncProgress(progress::Loop& loop, Worker& worker)
    : worker_(worker),
      started_(loop, [this] { on_started(); }),
      tick_(loop, [this] { on_tick(); }),
      notification_(loop, [this] { on_notification(); }),
      socket_(loop, [this] { on_socket(); }) {
    started_.when_readable(poller_.timer().descriptor());
    notification_.when_readable(poller_.notifications().descriptor());
}

void AsyncProgress::on_started() {
    poller_.timer().clear();
    started_.when_readable(poller_.timer().descriptor());
    on_tick();
}

void AsyncProgress::on_tick() {
    AsyncTimer& timer = poller_.timer();
    const bool is_requested = timer.is_requested();
    const bool was_fast = timer.pace() == Pace::fast;
    // A fast tick that is no longer wanted is too short to show that the application has stopped
    // polling.
    const bool is_due =
        std::exchange(must_serve_, false) || is_requested || (poller_.has_sessions() && !was_fast);
    if (!application_has_polled() && is_due) return serve();

    socket_.cancel();  // The application reads them.
    notification_.when_readable(poller_.notifications().descriptor());
    if (poller_.has_sessions()) worker_.set_flag(Worker::timer_expired);
    if (timer.test_and_clear_renewed() || is_requested) {
        tick_after(Pace::fast, AsyncTimer::fast_tick);
    } else if (was_fast || poller_.has_sessions()) {
        tick_after(Pace::slow, was_fast ? AsyncTimer::slow_tick : timer.session_tick());
    } else {
        tick_after(Pace::stopped, Duration::max());
    }
    if (!poller_.has_batch()) return;
    if (const std::unique_lock guard(worker_.lock(), std::try_to_lock); guard)
        poller_.write_batch();
}

void AsyncProgress::on_notification() {
    worker_.set_flag(Worker::fd_ready);
    if (!application_has_polled()) return serve();
    must_serve_ = true;
    tick_.after(notification_grace);
}

// The sockets are watched only from a pass of this thread's until the application is seen again.
void AsyncProgress::on_socket() {
    must_serve_ = true;
    on_tick();
}

bool AsyncProgress::application_has_polled() noexcept {
    const unsigned polls = worker_.polls();
    return std::exchange(polls_seen_, polls) != polls;
}

void AsyncProgress::serve() {
    must_serve_ = true;
    tick_after(Pace::fast, AsyncTimer::fast_tick);  // In case the lock is busy, or the pass throws.
    const std::unique_lock guard(worker_.lock(), std::try_to_lock);
    if (!guard || worker_.is_in_pass()) return;
    const std::optional<Time> next = worker_.progress_async();
    // Between passes the lock is released and the event loop runs, so handshakes still progress.
    if (!next) return tick_.after({});
    tick_after(Pace::stopped, *next == never ? Duration::max() : *next - Clock::now());
    notification_.when_readable(poller_.notifications().descriptor());
    socket_.when_readable(poller_.async_sockets().descriptor());
}

void AsyncProgress::tick_after(Pace pace, Duration delay) {
    poller_.timer().set_pace(pace);
    delay == Duration::max() ? tick_.cancel() : tick_.after(delay);
}

}  // namespace ferry::worker
