// What is under way on one link, which is the peer's channel or one of its lanes: this rank's
// requests, and the peer's. On the data path.
#pragma once

#include "framework/rma/origin.hpp"
#include "framework/rma/target.hpp"

namespace ferry::rma {

struct RmaLink {
    RmaLink(Origin& shared, Regions& regions, ferry_endpoint* peer) noexcept
        : origin(shared), target(regions, peer) {}

    /// As in Receiver.
    std::byte* rx_buffer_for(Bytes packet, std::size_t size, std::size_t ahead) noexcept {
        if (const auto request = decode<RmaRequest>(packet))
            return target.rx_buffer_for(*request, size);
        return decode<RmaReply>(packet) ? Origin::rx_buffer_for(inflight, size, ahead) : nullptr;
    }
    /// False if the peer has broken the protocol.
    bool take(Bytes packet, bool intact, RmaTransport& link) noexcept {
        if (const auto request = decode<RmaRequest>(packet)) {
            link.expect();
            return target.take(*request, intact);
        }
        const auto reply = decode<RmaReply>(packet);
        return reply && origin.take(inflight, *reply, intact, link);
    }

    Origin& origin;
    InflightQueue inflight;
    Target target;
};

}  // namespace ferry::rma
