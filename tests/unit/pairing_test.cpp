// Which ports a rank prefers, and which it pairs with a peer's.
#include "components/openib/pairing.hpp"

#include <set>

#include "tests/support/catch.hpp"

namespace ferry::openib {
namespace {

using Pairs = std::vector<std::pair<int, int>>;
using Ports = std::vector<PortRecord>;

PortRecord infiniband(std::uint16_t position, std::uint8_t flags = 0, std::uint8_t subnet = 0) {
    const Gid gid{{0xfe, 0x80, 0, 0, 0, 0, 0, subnet}, IBV_GID_TYPE_IB};
    return {.speed = 100'000,
            .partition = 1,
            .position = position,
            .flags = std::uint8_t(PortRecord::infiniband | flags),
            .gids = WireGids::of({&gid, 1})};
}

PortRecord roce(std::uint8_t subnet, std::uint32_t speed = 100'000, std::uint8_t flags = 0) {
    const Gid gid{{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 10, subnet, 0, 1},
                  IBV_GID_TYPE_ROCE_V2};
    return {.speed = speed, .partition = 1, .flags = flags, .gids = WireGids::of({&gid, 1})};
}

// As the leader has them, once the follower has been seen to agree.
Pairs rails(const Ports& leader, const Ports& follower, std::uint32_t tcp_speed = 0) {
    Pairs pairs;
    Pairs mirrored;
    for (const auto [ours, theirs] : pair_ports(leader, follower, true, tcp_speed).pairs)
        pairs.emplace_back(ours, theirs);
    for (const auto [ours, theirs] : pair_ports(follower, leader, false, tcp_speed).pairs)
        mirrored.emplace_back(theirs, ours);
    CHECK(pairs == mirrored);
    return pairs;
}

}  // namespace

TEST_CASE("the link layer and the speed of a port count before its nearness") {
    const Ports ports{roce(1, 25'000, PortRecord::near), roce(2, 200'000), infiniband(0),
                      infiniband(1, PortRecord::near)};
    CHECK(rank_ports(ports, [] { return 1U; }) == std::vector<std::size_t>{3, 2, 1, 0});
    CHECK(rails(ports, {roce(1, 25'000, PortRecord::near), infiniband(0)}) ==
          Pairs{{2, 1}, {0, 0}});
}

TEST_CASE("a host's ranks take turns at its equal ports, and their links follow") {
    const Ports ports{infiniband(0), infiniband(1), infiniband(2), infiniband(3)};
    std::multiset<int> used;
    for (std::uint32_t rank = 0; rank < 8; ++rank) {
        Ports own;
        for (const std::size_t index : rank_ports(ports, [rank] { return rank; }))
            own.push_back(ports[index]);
        used.insert(own[unsigned(rails(own, own)[0].first)].position);
    }
    CHECK(used == std::multiset{0, 0, 1, 1, 2, 2, 3, 3});
}

TEST_CASE("ports are paired within their subnets, however the ranks have ordered them") {
    CHECK(rails({roce(1), roce(2)}, {roce(2), roce(1)}) == Pairs{{0, 1}, {1, 0}});
    CHECK(rails({infiniband(0, 0, 1), infiniband(1, 0, 2)}, {infiniband(0, 0, 2)}) ==
          Pairs{{1, 0}});
}

TEST_CASE("fabrics that keep the default prefix are taken to be cabled alike") {
    const auto near = PortRecord::near;
    CHECK(rails({infiniband(0, near), infiniband(1)}, {infiniband(1, near), infiniband(0)}) ==
          Pairs{{0, 1}, {1, 0}});
    CHECK(rails({infiniband(0, near, 7), infiniband(1, 0, 7)},
                {infiniband(1, near, 7), infiniband(0, 0, 7)}) == Pairs{{0, 0}, {1, 1}});
}

TEST_CASE("ports of other link layers or partitions make no rail") {
    PortRecord tenant = infiniband(0);
    tenant.partition = 2;
    CHECK(rails({infiniband(0)}, {roce(1), tenant}).empty());
    CHECK(decode_ports(bytes_of(tenant)).size() == 1);
    CHECK(decode_ports(bytes_of(tenant).first(10)).empty());
}

TEST_CASE("a port that is much slower than tcp is used only if either end asks") {
    CHECK(rails({roce(1, 25'000)}, {roce(1)}, 100'000).empty());
    CHECK(rails({roce(1, 25'000)}, {roce(1, 100'000, PortRecord::asked_for)}, 100'000).size() == 1);
    CHECK(rails({roce(1, 25'000)}, {roce(1)}, 25'000).size() == 1);
}

}  // namespace ferry::openib
