// What the endpoints of one worker share. Needs the worker's lock.
#pragma once

#include "framework/poll/dispatcher.hpp"
#include "framework/poll/poller.hpp"
#include "framework/rma/regions.hpp"
#include "framework/session/credit_pool.hpp"
#include "framework/session/session.hpp"
#include "framework/wireup/commands.hpp"

namespace ferry::worker {

/// The parameters of a worker's sessions.
struct SessionSettings {
    std::size_t batch_size = session::Session::largest_batch;
    std::size_t buffer_pool_size = SIZE_MAX;
    std::size_t credit_pool_size = PTRDIFF_MAX;
    bool stripes = true;
    std::uint32_t local_ranks = 0;
};

struct WorkerState {
    poll::BiasedLock& lock;
    poll::Dispatcher& dispatcher;
    poll::Poller& poller;
    rma::Regions& regions;
    rma::RegionOwner& region_owner;
    wireup::CmCommandQueue& commands;
    Log& log;
    SessionSettings session_settings;
    session::CreditPool credit_pool{session_settings.credit_pool_size};
    std::size_t buffer_bytes = 0;  ///< What the sessions held after each was last polled.
    bool closing = false;
    /// A session has lately brought RMA packets while the application was not polling.
    bool has_async_rma = false;
    std::size_t live_endpoints = 0;   ///< Those that a close must wait for.
    std::size_t blocked_senders = 0;  ///< Endpoints whose upper layers have something to send.
    Status close_status = FERRY_DONE;
};

}  // namespace ferry::worker
