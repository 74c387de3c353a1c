// The target side of RMA: serves one peer's requests on this rank's regions. Each request is
// checked against the region as it is at that moment. On the data path.
#pragma once

#include <ferry/bounded_queue.hpp>

#include "framework/rma/regions.hpp"

namespace ferry::rma {

class Target {
public:
    Target(Regions& regions, ferry_endpoint* peer) noexcept : regions_(regions), peer_(peer) {}

    [[nodiscard]] bool has_output() const noexcept { return !replies_.empty(); }
    // These two are reported to the peer in a LaneClose.
    [[nodiscard]] std::uint64_t taken() const noexcept { return replies_.pushed(); }
    [[nodiscard]] std::uint64_t nak_bitmap() const noexcept { return nak_bitmap_; }

    /// Where a put's payload goes. Null if the put is not allowed.
    std::byte* rx_buffer_for(const RmaRequest& request, std::size_t size) noexcept;
    /// Executes a request and queues its reply. False if it is malformed, or the queue is full.
    bool handle_request(const RmaRequest& request, bool intact) noexcept;
    /// Posts the oldest reply. False if there is none, or no room for it.
    bool send_one(TxBatch& batch) noexcept;

private:
    struct QueuedReply {
        RmaRequest request;
        RmaReply reply;
    };

    /// Finds the region and checks access. Null if the request is refused, and `status` says why.
    Region* find_and_check(const RmaRequest& request, Status& status) noexcept;

    Regions& regions_;
    ferry_endpoint* peer_;
    BoundedQueue<QueuedReply, most_in_flight> replies_;
    std::uint64_t nak_bitmap_ = 0;
};

}  // namespace ferry::rma
