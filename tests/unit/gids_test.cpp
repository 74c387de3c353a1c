// What soft-RoCE cannot show: InfiniBand subnets, and tables that mix the versions of RoCE.
#include "components/openib/gids.hpp"

#include <arpa/inet.h>

#include "tests/support/catch.hpp"

namespace ferry::test {
namespace {

using openib::Gid;

Gid gid(std::uint32_t index, const char* text, ibv_gid_type type = IBV_GID_TYPE_ROCE_V2) {
    Gid made{{}, type, index};
    REQUIRE(inet_pton(AF_INET6, text, made.bytes.data()) == 1);
    return made;
}

std::string matched(std::vector<Gid> ours, std::vector<Gid> theirs) {
    rank_gids(ours);
    rank_gids(theirs);
    const auto pair = match_gids(ours, theirs);
    return pair ? std::to_string(ours[pair->ours].index) + "-" +
                      std::to_string(theirs[pair->theirs].index)
                : "none";
}

}  // namespace

TEST_CASE("GIDs are matched by type and then by subnet whatever their indices") {
    constexpr auto v1 = IBV_GID_TYPE_ROCE_V1;
    const std::vector ours{gid(0, "fe80::1", v1), gid(1, "fe80::1"), gid(2, "::ffff:10.1.0.1", v1),
                           gid(3, "::ffff:10.1.0.1"), gid(7, "::ffff:10.2.0.1")};
    CHECK(matched(ours, {gid(1, "fe80::2"), gid(4, "::ffff:10.2.0.2", v1),
                         gid(9, "::ffff:10.2.0.2")}) == "7-9");
    CHECK(matched(ours, {gid(0, "fe80::2", v1), gid(1, "fe80::2"), gid(2, "fd00::2")}) == "1-1");
    CHECK(matched(ours, {gid(5, "::ffff:10.1.0.2", v1)}) == "2-5");
    CHECK(matched(ours, {gid(0, "fe80::2", IBV_GID_TYPE_IB)}) == "none");
}

TEST_CASE("InfiniBand ports meet only within one subnet") {
    const std::vector ours{gid(0, "fe80::2:c903:0:1", IBV_GID_TYPE_IB)};
    CHECK(matched(ours, {gid(0, "fe80::b859:9f03:0:2", IBV_GID_TYPE_IB)}) == "0-0");
    CHECK(matched(ours, {gid(0, "fe80:0:0:1:2:c903:0:2", IBV_GID_TYPE_IB)}) == "none");
}

}  // namespace ferry::test
