// The progress thread's watch over the data path. While the application polls, it only ticks. After
// a tick with no poll it takes over, and then sleeps until a link stirs or the application returns.
#pragma once

#include "framework/core/engine.hpp"
#include "progress/loop.hpp"

namespace ferry::core {

class StandIn {
public:
    StandIn(progress::Loop& loop, Engine& engine);

private:
    enum class State { ticking, serving, dormant };

    void on_timer();
    void on_stirred();
    void on_fuse();
    void serve();
    void enter(State state, wireup::Duration until_timer);

    Engine& engine_;
    progress::Event timer_;
    progress::Event stirred_;
    progress::Event fuse_;
    State state_ = State::ticking;
    bool watching_ = false;
    unsigned polls_seen_ = 0;
};

}  // namespace ferry::core
