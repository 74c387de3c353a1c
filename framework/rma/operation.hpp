// A put, get, atomic or flush that is pending. On the data path.
#pragma once

#include "framework/poll/operation.hpp"
#include "framework/rma/key.hpp"
#include "framework/rma/protocol_tuner.hpp"

namespace ferry::rma {

struct Operation : poll::Operation {
    RmaRequest request{};
    std::byte* local = nullptr;  ///< The source of a put; where a get or an atomic's result goes.
    std::optional<RemoteAddress> remote{};  ///< Set if RDMA can reach the region.
    std::uint64_t issued = 0;               ///< How many bytes have been requested.
    std::uint32_t chunks_in_flight = 0;
    bool repeat = false;    ///< A payload could not be copied, so the operation starts again.
    bool is_timed = false;  ///< The protocol tuner is measuring it.
    ProtocolTuner::Entry entry{};
};

}  // namespace ferry::rma
