#include "framework/worker/async_progress.hpp"

namespace ferry::worker {
namespace {

constexpr Duration tick = poll::Poller::tick_length;

}  // namespace

AsyncProgress::AsyncProgress(progress::Loop& loop, Worker& worker)
    : worker_(worker),
      timer_(loop, [this] { on_timer(); }),
      readable_(loop, [this] { on_readable(); }),
      wake_timer_(loop, [this] { on_wake_timer(); }) {
    wake_timer_.when_readable(worker.poller().wake_timer().descriptor());
    enter(State::ticking, tick);
}

// The application used an endpoint a tick ago, so ticking must resume.
void AsyncProgress::on_wake_timer() {
    worker_.poller().wake_timer().clear();
    wake_timer_.when_readable(worker_.poller().wake_timer().descriptor());
    if (state_ == State::asleep) on_timer();
}

void AsyncProgress::on_timer() {
    if (worker_.polls() == polls_seen_) return serve();
    polls_seen_ = worker_.polls();
    worker_.signal(Worker::ticked);
    enter(State::ticking, tick);
    if (!worker_.poller().has_batch()) return;
    if (const std::unique_lock guard(worker_.lock(), std::try_to_lock); guard)
        worker_.flush_by_timer();
}

// While the application polls, it is signalled at most once a tick, and reads the data itself.
void AsyncProgress::on_readable() {
    watching_ = false;
    worker_.signal(Worker::readable);
    if (state_ == State::asleep) on_timer();
}

void AsyncProgress::serve() {
    enter(State::ticking, tick);  // In case the lock is busy, or the pass throws.
    const std::unique_lock guard(worker_.lock(), std::try_to_lock);
    if (!guard || worker_.is_in_pass()) return;
    // Between passes the lock is released and the event loop runs, so handshakes still progress.
    if (!worker_.progress_async()) return enter(State::serving, Duration::zero());
    const Time housekeeping = worker_.poller().next_housekeeping();
    enter(State::asleep, housekeeping == never ? Duration::max() : housekeeping - Clock::now());
}

void AsyncProgress::enter(State state, Duration until_timer) {
    state_ = state;
    until_timer == Duration::max() ? timer_.cancel() : timer_.after(until_timer);
    if (!std::exchange(watching_, true)) readable_.when_readable(worker_.poller().descriptor());
}

}  // namespace ferry::worker
