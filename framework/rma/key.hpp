// The layout of a ferry_key, and what an origin can check from the key alone. Any thread.
#pragma once

#include <bit>
#include <numeric>
#include <optional>

#include "framework/rma/access.hpp"

namespace ferry::rma {

/// The rkey for the RDMA that arrives by this port of the region's owner, if it has one.
inline std::optional<std::uint32_t> rkey_for(const RemoteKeys& keys, PortNumber port) noexcept {
    const auto index = std::size_t(std::popcount(keys.ports & ((1U << port) - 1)));
    if ((keys.ports >> port & 1) == 0 || index >= keys.rkeys.size()) return std::nullopt;
    return keys.rkeys[index];
}

struct KeyFields {
    /// Where RDMA finds the first byte, only for a put or get that the target would allow. Any
    /// other goes as a packet, since the target can reply with an error, whereas the device would
    /// break the link.
    [[nodiscard]] RemoteKeys locate(const RmaRequest& request) const noexcept {
        const bool allowed = ports != 0 && request.kind <= RmaRequest::Kind::get &&
                             request.length > 0 &&
                             check_bounds(request, size, registered_rights) == FERRY_DONE;
        if (!allowed || sum() != 0) return {};
        return {address + request.offset, rkeys, ports};
    }

    [[nodiscard]] std::uint64_t sum() const noexcept {
        const auto words = std::bit_cast<std::array<std::uint64_t, 8>>(*this);
        return std::accumulate(words.begin(), words.end(), std::uint64_t{0});
    }

    RegionName name;
    std::uint8_t mappable;
    // The rest is zero unless the region is registered for RDMA.
    std::uint8_t registered_rights;
    PortMask ports;
    decltype(RemoteKeys::rkeys) rkeys;
    std::uint64_t address;
    std::uint64_t size;
    std::uint64_t checksum;  ///< Makes sum() zero, unless the key is corrupt.
};
static_assert(sizeof(KeyFields) == sizeof(ferry_key));

}  // namespace ferry::rma
