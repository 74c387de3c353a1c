// Posts RMA packets to a link, and records whether any went or await a flush. On the data path.
#pragma once

#include <ferry/component.hpp>

namespace ferry::rma {

struct TxBatch {
    bool post(Bytes packet, Bytes payload, RmaTransport::RegionId region_id = nullptr) noexcept {
        const Sent result = link.post(packet, payload, region_id);
        batched |= result == Sent::batched;
        posted |= result != Sent::no_room;
        return result != Sent::no_room;
    }

    RmaTransport& link;
    bool posted = false;
    bool batched = false;
};

}  // namespace ferry::rma
