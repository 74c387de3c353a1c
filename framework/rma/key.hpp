// The layout of a ferry_key, and what an origin can check from the key alone. Any thread.
#pragma once

#include <bit>
#include <numeric>
#include <optional>

#include "framework/rma/access.hpp"

namespace ferry::rma {

/// The address of an operation's first byte, as the peer's RDMA device knows it.
struct RemoteAddress {
    std::uint64_t address;
    std::uint32_t rkey;
};

struct KeyFields {
    /// The RDMA address, only for a put or get that the target would allow. Any other goes as a
    /// packet, since the target can reply with an error, whereas the device would break the link.
    [[nodiscard]] std::optional<RemoteAddress> locate(const RmaRequest& request) const noexcept {
        const bool allowed = request.kind <= RmaRequest::Kind::get && request.length > 0 &&
                             check_bounds(request, size, registered_rights) == FERRY_DONE;
        if (!allowed || sum() != 0) return std::nullopt;
        return RemoteAddress{address + request.offset, rkey};
    }

    [[nodiscard]] std::uint64_t sum() const noexcept {
        const auto words = std::bit_cast<std::array<std::uint64_t, 8>>(*this);
        return std::accumulate(words.begin(), words.end(), std::uint64_t{0});
    }

    RegionName name;
    std::uint32_t mappable;
    // The rest is zero unless the region is registered for RDMA.
    std::uint32_t registered_rights;
    std::uint32_t rkey;
    std::uint64_t address;
    std::uint64_t size;
    std::uint64_t checksum;  ///< Makes sum() zero, unless the key is corrupt.
    std::uint64_t unused;
};
static_assert(sizeof(KeyFields) == sizeof(ferry_key));

}  // namespace ferry::rma
