// Asynchronous progress, on the progress thread. It sleeps unless the data path has started its
// timer or a peer has notified this rank. It then checks whether the application is still polling.
// If not, it runs progress passes itself, arms every link, and sleeps on them.
#pragma once

#include "framework/worker/worker.hpp"
#include "progress/loop.hpp"

namespace ferry::worker {

class AsyncProgress {
public:
    AsyncProgress(progress::Loop& loop, Worker& worker);

private:
    using Pace = poll::AsyncTimer::Pace;

    void on_started();
    void on_tick();
    void on_notification();
    void on_socket();
    [[nodiscard]] bool application_has_polled() noexcept;
    void serve();
    void tick_after(Pace pace, Duration delay);

    Worker& worker_;
    poll::Poller& poller_ = worker_.poller();
    progress::Event started_;
    progress::Event tick_;
    progress::Event notification_;
    progress::Event socket_;
    bool must_serve_ = false;  // If the application has not polled by the next tick.
    unsigned polls_seen_ = 0;
};

}  // namespace ferry::worker
