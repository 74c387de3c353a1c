// What one-sided operations need of the worker and the endpoint above them. Needs the worker's
// lock.
#pragma once

#include "framework/base/name.hpp"
#include "framework/poll/dispatcher.hpp"
#include "framework/poll/polled_channel.hpp"
#include "framework/rma/regions.hpp"

namespace ferry::rma {

/// The endpoint's part in striping. Only it can talk to the connection manager.
class LaneObserver : public Interface {
public:
    /// There has been a large transfer, so lanes should be opened on these rails.
    virtual void on_lanes_wanted(RailMask rails) = 0;
    /// A lane has moved bytes or been dropped, so the channel may have packets to send.
    virtual void on_lane_activity() noexcept = 0;
    /// The peer has been heard on it.
    virtual void on_lane_works(LaneName lane) = 0;
    /// There is no error if either end has merely dropped it.
    virtual void on_lane_ended(LaneName lane, std::error_code error) = 0;
};

struct RmaServices {
    poll::Poller& poller;
    poll::Dispatcher& dispatcher;
    Regions& regions;
    LaneObserver& observer;
    ferry_endpoint* peer;
    ferry_counters& counters;
    std::uint32_t local_ranks;  ///< 0 if not known.
};

}  // namespace ferry::rma
