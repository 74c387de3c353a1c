#include "gids.hpp"

#include <algorithm>
#include <bit>

namespace ferry::openib {
namespace {

constexpr int subnet_prefix_bits = 64;

enum class Family { infiniband, ipv4, ipv6, link_local, roce_v1 };

Family family_of(const Gid& gid) noexcept {
    constexpr std::array<std::uint8_t, 12> ipv4_prefix{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
    if (gid.type == IBV_GID_TYPE_IB) return Family::infiniband;
    if (gid.type == IBV_GID_TYPE_ROCE_V1) return Family::roce_v1;
    if (std::equal(ipv4_prefix.begin(), ipv4_prefix.end(), gid.bytes.begin())) return Family::ipv4;
    return gid.bytes[0] == 0xfe && (gid.bytes[1] & 0xc0) == 0x80 ? Family::link_local
                                                                 : Family::ipv6;
}

int common_bits(const Gid& a, const Gid& b) noexcept {
    int bits = 0;
    for (std::size_t at = 0; at < a.bytes.size() && bits == int(8 * at); ++at)
        bits += std::countl_zero(std::uint8_t(a.bytes[at] ^ b.bytes[at]));
    return bits;
}

}  // namespace

void rank_gids(std::vector<Gid>& gids) {
    std::stable_sort(gids.begin(), gids.end(),
                     [](const Gid& a, const Gid& b) { return family_of(a) < family_of(b); });
}

bool has_default_subnet_prefix(const Gid& gid) noexcept {
    return gid.type == IBV_GID_TYPE_IB &&
           common_bits(gid, {{0xfe, 0x80}, gid.type}) >= subnet_prefix_bits;
}

int common_subnet_bytes(const Gid& a, const Gid& b) noexcept {
    constexpr int ipv4_prefix_bits = 96 + 24;
    return std::min(common_bits(a, b),
                    family_of(a) == Family::ipv4 ? ipv4_prefix_bits : subnet_prefix_bits) /
           8;
}

std::optional<GidPair> match_gids(std::span<const Gid> ours, std::span<const Gid> theirs) noexcept {
    std::optional<GidPair> best;
    std::pair<Family, int> best_cost;
    for (std::size_t own = 0; own < ours.size(); ++own) {
        for (std::size_t other = 0; other < theirs.size(); ++other) {
            const Family family = family_of(ours[own]);
            const std::pair cost(family, -common_bits(ours[own], theirs[other]));
            // A LID means nothing in another InfiniBand subnet.
            const bool apart = family == Family::infiniband && -cost.second < subnet_prefix_bits;
            if (family != family_of(theirs[other]) || apart || (best && cost >= best_cost))
                continue;
            best = {own, other};
            best_cost = cost;
        }
    }
    return best;
}

}  // namespace ferry::openib
