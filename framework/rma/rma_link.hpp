// The RMA requests in flight on one link, in both directions. The link is the peer's channel or one
// of its lanes. Needs the worker's lock.
#pragma once

#include "framework/rma/paths/rdma_path.hpp"
#include "framework/rma/target.hpp"

namespace ferry::rma {

struct RmaLinkState {
    RmaLinkState(Origin& shared, Regions& regions, ferry_endpoint* peer) noexcept
        : origin(shared), target(regions, peer) {}

    /// Where the packet's payload goes, as in Receiver. Null discards it.
    std::byte* rx_buffer_for(Bytes packet, std::size_t size, std::size_t packets_ahead) noexcept {
        if (const auto request = decode<RmaRequest>(packet))
            return target.rx_buffer_for(*request, size);
        return decode<RmaReply>(packet) ? Origin::rx_buffer_for(inflight, size, packets_ahead)
                                        : nullptr;
    }
    /// Handles a request or reply that has arrived whole. False on a protocol error.
    bool handle_packet(Bytes packet, bool payload_copied, RmaTransport& transport) noexcept {
        if (const auto request = decode<RmaRequest>(packet))
            return target.handle_request(*request, payload_copied);
        const auto reply = decode<RmaReply>(packet);
        return reply && origin.handle_reply(inflight, *reply, payload_copied, transport);
    }

    /// Issues the next chunk of the origin's next operation: by RDMA if the link has that and the
    /// key allows it, and else as a packet. Otherwise as Origin::issue.
    bool issue(const Operation& operation, Rdma* rdma, TxBatch& batch,
               std::uint64_t measured_size = 0) noexcept {
        if (rdma != nullptr) {
            if (!rdma_path) rdma_path = try_make<RdmaPath>(origin, inflight);
            const Rdma::Started started = rdma_path
                                              ? rdma_path->start(operation, *rdma, measured_size)
                                              : Rdma::Started::cannot;
            batch.posted |= started == Rdma::Started::yes;
            if (started != Rdma::Started::cannot) return started == Rdma::Started::yes;
        }
        return origin.issue(inflight, batch, measured_size);
    }
    [[nodiscard]] bool has_rdma_in_flight() const noexcept {
        return rdma_path && !rdma_path->is_idle();
    }
    /// Must be called before the link's stream is destroyed.
    void interrupt_rdma(Rdma* rdma) noexcept {
        if (rdma_path && rdma != nullptr) rdma_path->interrupt(*rdma);
    }

    Origin& origin;
    InflightQueue inflight;
    Target target;
    std::unique_ptr<RdmaPath> rdma_path;  ///< Made when it is first needed.
};

}  // namespace ferry::rma
