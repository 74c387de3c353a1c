// What a ferry_key holds, and what an origin can tell from it alone.
#pragma once

#include <bit>
#include <numeric>
#include <optional>

#include "framework/session/access.hpp"

namespace ferry::session {

/// Where an operation's first byte is, to the peer's RDMA device.
struct RemoteAddress {
    std::uint64_t address;
    std::uint32_t token;
};

struct KeyFields {
    /// Only for a put or get that the owner would allow. Any other goes to the owner, which can say
    /// what is wrong with it, whereas the device would fail the link.
    [[nodiscard]] std::optional<RemoteAddress> locate(const Order& order) const noexcept {
        const bool allowed = order.kind <= Order::Kind::get && order.length > 0 &&
                             check_bounds(order, size, exposed_rights) == FERRY_DONE;
        if (!allowed || sum() != 0) return std::nullopt;
        return RemoteAddress{address + order.offset, token};
    }

    [[nodiscard]] std::uint64_t sum() const noexcept {
        const auto words = std::bit_cast<std::array<std::uint64_t, 8>>(*this);
        return std::accumulate(words.begin(), words.end(), std::uint64_t{0});
    }

    RegionName name;
    std::uint32_t mappable;
    // If the region is open to RDMA.
    std::uint32_t exposed_rights;
    std::uint32_t token;
    std::uint64_t address;
    std::uint64_t size;
    std::uint64_t balance;  ///< Makes the sum zero, unless the key has been damaged.
    std::uint64_t unused;
};
static_assert(sizeof(KeyFields) == sizeof(ferry_key));

}  // namespace ferry::session
