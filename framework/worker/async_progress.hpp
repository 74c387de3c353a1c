// Asynchronous progress, on the progress thread. While the application polls, this only ticks.
// After a tick with no poll it runs progress passes itself, and then sleeps until a link is ready
// or the application returns.
#pragma once

#include "framework/worker/worker.hpp"
#include "progress/loop.hpp"

namespace ferry::worker {

class AsyncProgress {
public:
    AsyncProgress(progress::Loop& loop, Worker& worker);

private:
    enum class State { ticking, serving, asleep };

    void on_timer();
    void on_readable();
    void on_wake_timer();
    void serve();
    void enter(State state, Duration until_timer);

    Worker& worker_;
    progress::Event timer_;
    progress::Event readable_;
    progress::Event wake_timer_;
    State state_ = State::ticking;
    bool watching_ = false;
    unsigned polls_seen_ = 0;
};

}  // namespace ferry::worker
