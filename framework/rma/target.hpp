// The target side of RMA: serves one peer's requests on this rank's regions. Each request is
// checked against the region as it is at that moment. Needs the worker's lock.
#pragma once

#include "framework/rma/regions.hpp"

namespace ferry::rma {

class Target {
public:
    Target(Regions& regions, ferry_endpoint* peer) noexcept : regions_(regions), peer_(peer) {}

    [[nodiscard]] bool has_output() const noexcept { return !replies_.empty(); }
    /// Why handle_request() has failed, if it was not the peer's fault.
    [[nodiscard]] bool is_out_of_memory() const noexcept { return is_out_of_memory_; }
    // These two are reported to the peer in a LaneClose.
    [[nodiscard]] std::uint64_t requests_received() const noexcept { return replies_.pushed(); }
    [[nodiscard]] std::uint64_t nak_bitmap() const noexcept { return nak_bitmap_; }

    /// Where a put's payload goes. Null if the put is not allowed.
    std::byte* rx_buffer_for(const RmaRequest& request, std::size_t size) noexcept;
    /// Executes a request and queues its reply. False if it is malformed, or there is no room.
    bool handle_request(const RmaRequest& request, bool payload_copied) noexcept;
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
    RequestQueue<QueuedReply> replies_;
    std::uint64_t nak_bitmap_ = 0;
    bool is_out_of_memory_ = false;
};

}  // namespace ferry::rma
