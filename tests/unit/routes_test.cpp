#include "tests/unit/routes.hpp"

#include "tests/support/catch.hpp"

namespace ferry::wireup {

TEST_CASE("addresses rank by shared subnet then routed then bridge then link-local") {
    const std::vector ours{nic("10.1.0.1/24"),
                           nic("fd00:1::1/64"),
                           nic("172.18.0.1/16", Kind::bridge),
                           nic("fe80::1/64", Kind::link_local, 2),
                           nic("fe80::3/64", Kind::link_local, 3),
                           loopback};
    const std::vector theirs{nic("fe80::2/64", Kind::link_local),
                             nic("172.19.0.1/16", Kind::bridge),
                             nic("10.9.0.2/24"),
                             nic("fd00:1::2/64"),
                             nic("10.1.0.2/24"),
                             loopback};
    CHECK(texts(routes(ours, theirs)) == Texts{"10.1.0.2:9", "[fd00:1::2]:9", "10.9.0.2:9",
                                               "172.19.0.1:9", "[fe80::2%2]:9", "[fe80::2%3]:9"});
}

TEST_CASE("loopback and our own addresses are dialed only within one host") {
    const std::vector both{nic("172.17.0.1/16", Kind::bridge), loopback};
    CHECK(routes(both, both).empty());
    CHECK(texts(routes(both, both, true)) == Texts{"@s", "127.0.0.1:9", "172.17.0.1:9"});
}

TEST_CASE("a family that this host lacks is not dialed") {
    CHECK(texts(routes({nic("fd00::1/64"), loopback}, {nic("10.1.0.2/24"), nic("fd00:9::2/64")})) ==
          Texts{"[fd00:9::2]:9"});
}

TEST_CASE("a network that is filtered out is not dialed and the source is pinned") {
    std::vector ours{nic("10.1.0.1/24"), nic("10.2.0.1/24")};
    ours[0].selected = false;
    const auto ranked = routes(ours, {nic("10.1.0.2/24"), nic("10.2.0.2/24")});
    REQUIRE(texts(ranked) == Texts{"10.2.0.2:9 from 10.2.0.1"});
    CHECK(ranked[0].source == ours[1].subnet.address);
}

TEST_CASE("a subnet filter selects the addresses that it contains") {
    std::vector nics{nic("10.1.1.1/24", Kind::network, 1), nic("10.1.2.1/24", Kind::network, 2),
                     nic("10.2.0.1/24", Kind::network, 3), nic("fd00::1/64", Kind::network, 3)};
    const auto [name, value, expected] = GENERATE(table<std::string, std::string, std::string>({
        {"btl_tcp_if_include", "10.1.0.0/16", "1100"},
        {"btl_tcp_if_include", "eth3, 10.1.2.1", "0111"},
        {"btl_tcp_if_exclude", "10.0.0.0/15,fd00::/8", "0010"},
    }));
    mca::Notices notices;
    mca::Parameters parameters({{name, value, {}}});
    for (const char* each : {"btl_tcp_if_include", "btl_tcp_if_exclude"}) {
        parameters.declare({each, Parameter::Type::text, "", ""}, notices);
    }
    select_nics(nics, parameters, notices);
    std::string selected;
    for (const Nic& each : nics) selected += each.selected ? '1' : '0';
    CHECK(selected == expected);
    CHECK(notices.texts().empty());
}

TEST_CASE("a record is read whole or not at all") {
    const auto bytes = record_of({nic("10.1.0.1/24"), nic("fd00::1/64"), loopback}, 7).encode();
    CHECK(ModexRecord::decode(bytes).value().encode() == bytes);
    for (std::size_t size = 0; size < bytes.size(); ++size)
        REQUIRE_FALSE(ModexRecord::decode(Bytes(bytes).first(size)));
    auto other = bytes;
    other.emplace_back();
    CHECK_FALSE(ModexRecord::decode(other));
    other = bytes;
    other[5] = std::byte{99};
    CHECK_FALSE(ModexRecord::decode(other));
}

TEST_CASE("a host with hundreds of containers still publishes its network and loopback") {
    std::vector nics{nic("10.1.0.1/24")};
    for (int i = 1; i < 300; ++i)
        nics.push_back(nic(("fe80::" + std::to_string(i) + "/64").c_str(), Kind::link_local));
    nics.push_back(loopback);
    const Texts ranked = texts(routes(nics, nics, true));
    CHECK(Texts(ranked.begin(), ranked.begin() + 3) == Texts{"@s", "127.0.0.1:9", "10.1.0.1:9"});
    CHECK(ranked.size() <= 3 + max_link_local * max_link_local);
}

TEST_CASE(
    "a bridge in a shared subnet is dialed early though hundreds of addresses rank above it") {
    const auto host = [](const std::string& number) {
        std::vector<Nic> nics;
        for (unsigned i = 1; i <= 250; ++i) {
            const std::string address = "172.2" + number + "." + std::to_string(i) + ".1/24";
            nics.push_back(nic(address.c_str(), Kind::network, i));
        }
        nics.push_back(nic(("10.1.0." + number + "/24").c_str(), Kind::bridge, 300));
        return nics;
    };
    const Texts ranked = texts(routes(host("1"), host("2")));
    CHECK(ranked.size() == 251);
    CHECK(ranked.at(4) == "10.1.0.2:9");
}

}  // namespace ferry::wireup
