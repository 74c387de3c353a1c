// What the endpoints of one context share.
#pragma once

#include "framework/core/dispatcher.hpp"
#include "framework/core/errands.hpp"
#include "framework/core/poller.hpp"
#include "framework/core/regions.hpp"

namespace ferry::core {

struct Hub {
    Gate& gate;
    Dispatcher& dispatcher;
    Poller& poller;
    Regions& regions;
    Errands& errands;
    Log& log;
    bool closing = false;
    std::size_t live_endpoints = 0;  ///< Those that a close must wait for.
    Status close_status = FERRY_DONE;
};

}  // namespace ferry::core
