// Chooses the GIDs that two ports use with each other. It does no I/O.
#pragma once

#include <infiniband/verbs.h>

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace ferry::openib {

struct Gid {
    std::array<std::uint8_t, 16> bytes;
    ibv_gid_type type;
    std::uint32_t index = 0;  ///< In its own port's table. Hosts differ, and tables have holes.
};

/// Best first: RoCE v2, which can be routed, with IPv4 and then IPv6; link-local; RoCE v1.
void rank_gids(std::vector<Gid>& gids);

/// Whether it is InfiniBand's, in a subnet that nobody has given a prefix of its own.
bool has_default_subnet_prefix(const Gid& gid) noexcept;
/// How many leading bytes two GIDs share, of those that usually name a subnet.
int common_subnet_bytes(const Gid& a, const Gid& b) noexcept;

struct GidPair {
    std::size_t ours;
    std::size_t theirs;
};

/// Of the pairs of one type and family, the one that is likeliest to share a subnet.
std::optional<GidPair> match_gids(std::span<const Gid> ours, std::span<const Gid> theirs) noexcept;

}  // namespace ferry::openib
