// What a ferry_key holds, and what an origin can tell from it alone.
#pragma once

#include <bit>
#include <numeric>
#include <optional>

#include "framework/rma/access.hpp"

namespace ferry::rma {

/// Where an operation's first byte is, to the peer's RDMA device.
struct RemoteAddress {
    std::uint64_t address;
    std::uint32_t rkey;
};

struct KeyFields {
    /// Only for a put or get that the owner would allow. Any other goes to the owner, which can say
    /// what is wrong with it, whereas the device would fail the link.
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
    // If the region is open to RDMA.
    std::uint32_t registered_rights;
    std::uint32_t rkey;
    std::uint64_t address;
    std::uint64_t size;
    std::uint64_t balance;  ///< Makes the sum zero, unless the key has been damaged.
    std::uint64_t unused;
};
static_assert(sizeof(KeyFields) == sizeof(ferry_key));

}  // namespace ferry::rma
