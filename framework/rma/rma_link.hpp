// The RMA requests in flight on one link, in both directions. The link is the peer's channel or one
// of its lanes. Needs the worker's lock.
#pragma once

#include "framework/rma/origin.hpp"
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

    Origin& origin;
    InflightQueue inflight;
    Target target;
};

}  // namespace ferry::rma
