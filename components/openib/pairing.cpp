#include "pairing.hpp"

#include <algorithm>
#include <numeric>

namespace ferry::openib {
namespace {

bool has(const PortRecord& port, PortRecord::Flags flag) noexcept {
    return (port.flags & flag) != 0;
}

// How likely the two ports are to be on one fabric. Nothing if they cannot be.
std::optional<int> affinity(const PortRecord& ours, const PortRecord& theirs) {
    const std::vector<Gid> own = ours.gids.list();
    const std::vector<Gid> other = theirs.gids.list();
    const std::optional<GidPair> pair = match_gids(own, other);
    if (!pair || ours.partition != theirs.partition) return std::nullopt;
    // Separate fabrics often keep the default prefix, and hosts are then cabled alike.
    if (has_default_subnet_prefix(own[pair->ours])) return ours.position == theirs.position ? 1 : 0;
    return 2 + common_subnet_bytes(own[pair->ours], other[pair->theirs]);
}

PortPairs pair_as_leader(std::span<const PortRecord> ours, std::span<const PortRecord> theirs,
                         std::uint32_t tcp_speed) {
    PortPairs found{
        .why_none = "no port of theirs shares a link layer, subnet and partition with one of ours"};
    using Merit = std::tuple<bool, std::uint32_t, int, int, int>;
    std::vector<std::pair<Merit, Rdma::Ports>> candidates;
    for (PortNumber i = 0; i < PortNumber(ours.size()); ++i) {
        for (PortNumber j = 0; j < PortNumber(theirs.size()); ++j) {
            const std::optional<int> likelihood = affinity(ours[i], theirs[j]);
            if (!likelihood) continue;
            const std::uint32_t speed = std::min(ours[i].speed, theirs[j].speed);
            const bool is_asked_for =
                has(ours[i], PortRecord::asked_for) || has(theirs[j], PortRecord::asked_for);
            if (!is_asked_for && speed != 0 && speed < tcp_speed / 2) {
                found.why_none = "its ports have less than half the speed of the hosts' other NICs";
                continue;
            }
            const int near_ends =
                int(has(ours[i], PortRecord::near)) + int(has(theirs[j], PortRecord::near));
            candidates.push_back(
                {{has(ours[i], PortRecord::infiniband), speed, *likelihood, near_ends, -(i + j)},
                 {i, j}});
        }
    }
    std::ranges::stable_sort(candidates, std::greater(),
                             [](const auto& each) { return each.first; });
    for (const auto& candidate : candidates) {
        const auto clashes = [&](Rdma::Ports taken) {
            return taken.ours == candidate.second.ours || taken.theirs == candidate.second.theirs;
        };
        if (found.pairs.size() < FabricRails::max_count &&
            std::ranges::none_of(found.pairs, clashes))
            found.pairs.push_back(candidate.second);
    }
    return found;
}

}  // namespace

WireGids WireGids::of(std::span<const Gid> gids) noexcept {
    WireGids wire;
    for (std::size_t i = 0; i < std::min(gids.size(), max_count); ++i) {
        wire.types[i] = std::uint8_t(gids[i].type + 1);
        wire.bytes[i] = gids[i].bytes;
    }
    return wire;
}

std::vector<Gid> WireGids::list() const {
    std::vector<Gid> gids;
    for (std::size_t i = 0; i < max_count && types[i] != 0 && types[i] <= IBV_GID_TYPE_ROCE_V2 + 1;
         ++i)
        gids.push_back({bytes[i], ibv_gid_type(types[i] - 1)});
    return gids;
}

std::vector<PortRecord> decode_ports(Bytes address) {
    if (address.size() % sizeof(PortRecord) != 0 || address.size() > max_ports * sizeof(PortRecord))
        return {};
    std::vector<PortRecord> ports(address.size() / sizeof(PortRecord));
    std::ranges::copy(address, std::as_writable_bytes(std::span(ports)).begin());
    return ports;
}

std::vector<std::size_t> rank_ports(std::span<const PortRecord> ports,
                                    const std::function<std::uint32_t()>& local_index) {
    const auto merit = [&](std::size_t i) {
        return std::tuple(has(ports[i], PortRecord::infiniband), ports[i].speed,
                          has(ports[i], PortRecord::near));
    };
    std::vector<std::size_t> order(ports.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(), merit);
    for (auto first = order.begin(); first != order.end();) {
        const auto last = std::find_if(first, order.end(),
                                       [&](std::size_t i) { return merit(i) != merit(*first); });
        if (last - first > 1) std::rotate(first, first + local_index() % (last - first), last);
        first = last;
    }
    return order;
}

PortPairs pair_ports(std::span<const PortRecord> ours, std::span<const PortRecord> theirs,
                     bool leads, std::uint32_t tcp_speed) {
    if (leads) return pair_as_leader(ours, theirs, tcp_speed);
    PortPairs found =
        pair_as_leader(theirs, ours, tcp_speed);  // NOLINT(*-suspicious-call-argument)
    for (Rdma::Ports& pair : found.pairs) std::swap(pair.ours, pair.theirs);
    return found;
}

}  // namespace ferry::openib
