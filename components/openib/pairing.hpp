// What a rank publishes of its ports, and how two ranks pair theirs into rails. It does no I/O.
#pragma once

#include <ferry/component.hpp>

#include "gids.hpp"

namespace ferry::openib {

inline constexpr std::size_t max_ports = 8 * sizeof(PortMask);

/// A list of GIDs as it goes to a peer.
struct WireGids {
    static constexpr std::size_t max_count = 3;

    static WireGids of(std::span<const Gid> gids) noexcept;
    [[nodiscard]] std::vector<Gid> list() const;

    std::array<std::uint8_t, max_count> types{};  // Each is 1 + its ibv_gid_type, or 0 for none.
    std::array<decltype(Gid::bytes), max_count> bytes{};
};

struct PortRecord {
    enum Flags : std::uint8_t { infiniband = 1, near = 2, asked_for = 4 };

    [[nodiscard]] std::string text() const {
        return {name.data(), strnlen(name.data(), name.size())};
    }

    std::array<char, 28> name{};
    std::uint32_t speed = 0;       ///< In Mb/s.
    std::uint32_t flush_rkey = 0;  ///< Of a word at address 0 that any peer may read.
    std::uint16_t partition = 0;   ///< The key, without its membership bit.
    std::uint16_t position = 0;    ///< Among the host's ports of its link layer, by name.
    std::uint8_t flags = 0;
    WireGids gids{};
};
static_assert(std::has_unique_object_representations_v<PortRecord> &&
              max_ports * sizeof(PortRecord) <= Fabric::longest_address);

/// Empty if the bytes are not a list of ports.
std::vector<PortRecord> decode_ports(Bytes address);

/// The order in which a rank prefers its ports: InfiniBand first, then the faster, then the nearer.
/// Equal ports take turns at being first, by `local_index()`.
std::vector<std::size_t> rank_ports(std::span<const PortRecord> ports,
                                    const std::function<std::uint32_t()>& local_index);

struct PortPairs {
    std::vector<Rdma::Ports> pairs{};
    const char* why_none = "";
};

/// The rails between two ranks' ports, which each has listed in its own order. Both get the same.
PortPairs pair_ports(std::span<const PortRecord> ours, std::span<const PortRecord> theirs,
                     bool leads, std::uint32_t tcp_speed);

}  // namespace ferry::openib
