// What the endpoints of one worker share. On the data path.
#pragma once

#include "framework/poll/dispatcher.hpp"
#include "framework/poll/poller.hpp"
#include "framework/rma/regions.hpp"
#include "framework/wireup/commands.hpp"

namespace ferry::worker {

struct WorkerState {
    poll::BiasedLock& lock;
    poll::Dispatcher& dispatcher;
    poll::Poller& poller;
    rma::Regions& regions;
    wireup::CmCommandQueue& commands;
    Log& log;
    bool closing = false;
    std::size_t live_endpoints = 0;  ///< Those that a close must wait for.
    Status close_status = FERRY_DONE;
};

}  // namespace ferry::worker
