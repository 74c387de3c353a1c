#include "framework/wireup/race.hpp"
#include "tests/support/catch.hpp"

namespace ferry::test {
namespace {

using namespace wireup;
using Kind = Nic::Kind;
using Texts = std::vector<std::string>;
using Cause = wireup::Outcome::Cause;

Nic nic(const char* subnet, Kind kind = Kind::network, unsigned index = 1) {
    return {"eth" + std::to_string(index), index, Subnet::parse(subnet).value(), kind};
}

Record record_of(const std::vector<Nic>& nics, std::uint64_t host) {
    return {.name = {"job", 1},
            .host_name = "node",
            .host = {"boot", host},
            .key = {1, 2, 3},
            .components = {"self", "sm", "tcp"},
            .socket_name = "s",
            .port = 9,
            .addresses = addresses_to_publish(nics),
            .notices = {4, 5}};
}

std::vector<Route> routes(const std::vector<Nic>& ours, const std::vector<Nic>& theirs,
                          bool same_host = false) {
    return rank_routes({{"sm", Reach::host}, {"tcp", Reach::network}}, ours, record_of(ours, 1),
                       record_of(theirs, same_host ? 1 : 2));
}

Texts texts(const std::vector<Route>& ranked) {
    Texts found;
    for (const Route& route : ranked) found.push_back(route.text());
    return found;
}

const Nic loopback = nic("127.0.0.1/8", Kind::loopback);
const Time start{};
const auto refused = wireup::Outcome::of(make_error_code(std::errc::connection_refused));

// Fails every attempt at once, and returns when the race is lost.
Duration lose(Race& race, const wireup::Outcome& outcome) {
    Time now = start;
    for (; !race.is_lost(now); now = std::max(now, race.next_event())) {
        while (const auto runner = race.start_next(now)) race.failed(*runner, outcome, now);
    }
    return now - start;
}

}  // namespace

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
    CHECK(Record::decode(bytes).value().encode() == bytes);
    for (std::size_t size = 0; size < bytes.size(); ++size)
        REQUIRE_FALSE(Record::decode(Bytes(bytes).first(size)));
    auto other = bytes;
    other.emplace_back();
    CHECK_FALSE(Record::decode(other));
    other = bytes;
    other[5] = std::byte{99};
    CHECK_FALSE(Record::decode(other));
}

TEST_CASE("a host with hundreds of containers still publishes its network and loopback") {
    std::vector nics{nic("10.1.0.1/24")};
    for (int i = 1; i < 300; ++i)
        nics.push_back(nic(("fe80::" + std::to_string(i) + "/64").c_str(), Kind::link_local));
    nics.push_back(loopback);
    const Texts ranked = texts(routes(nics, nics, true));
    CHECK(Texts(ranked.begin(), ranked.begin() + 3) == Texts{"@s", "127.0.0.1:9", "10.1.0.1:9"});
    CHECK(ranked.size() <= 33);
}

TEST_CASE("addresses start a short time apart or at once when one fails") {
    const auto ranked =
        routes({nic("10.1.0.1/24")}, {nic("10.1.0.2/24"), nic("10.1.0.3/24"), nic("10.1.0.4/24")});
    Race race(ranked, {30s}, {start}, start, 1);
    CHECK(race.start_next(start) == 0U);
    CHECK_FALSE(race.start_next(start + 99ms));
    CHECK(race.start_next(start + 100ms) == 1U);
    race.failed(1, refused, start + 101ms);
    CHECK(race.start_next(start + 101ms) == 1U);
    CHECK(race.start_next(start + 101ms) == 2U);
}

TEST_CASE("the next component gets its turn in time though the first only hangs") {
    Race race(routes({loopback}, {loopback}, true), {30s}, {start}, start, 1);
    REQUIRE(race.start_next(start) == 0U);
    race.connected(0, start);
    CHECK(race.next_event() == start + 10s);
    CHECK(race.start_next(start + 10s) == 1U);
}

TEST_CASE("refusals mean death after five seconds only where no firewall is likely") {
    const auto remote = routes({nic("10.1.0.1/24")}, {nic("10.1.0.2/24"), nic("10.1.0.3/24")});
    Race first_time(remote, {30s}, {start}, start, 1);
    CHECK(lose(first_time, refused) == 30s);
    CHECK(first_time.runners()[0].failures < 60);

    Race after_break(remote, {30s}, {start, true, true}, start, 1);
    Race local(routes({loopback}, {loopback}, true), {30s}, {start}, start, 1);
    for (Race* race : {&after_break, &local}) {
        CHECK(std::chrono::floor<std::chrono::seconds>(lose(*race, refused)) == 5s);
    }
    Race only_dialed_in(remote, {30s}, {start, true, false}, start, 1);
    CHECK(std::chrono::floor<std::chrono::seconds>(lose(only_dialed_in, refused)) == 10s);
    Race hung_up(remote, {30s}, {start, true}, start, 1);
    CHECK(lose(hung_up, {Cause::hung_up}) == 30s);
}

TEST_CASE("an old refusal or lack of descriptors does not cut the deadline short") {
    const auto first =
        GENERATE(wireup::Outcome(refused), wireup::Outcome::of(Refusal::descriptors));
    const auto two_ways =
        routes({nic("10.1.0.1/24"), nic("10.1.0.3/24", Kind::network, 2)}, {nic("10.1.0.2/24")});
    REQUIRE(texts(two_ways) == Texts{"10.1.0.2:9", "10.1.0.2:9 from 10.1.0.3"});
    Race race(two_ways, {30s}, {start, true, true}, start, 1);
    race.failed(0, first, start);
    for (Time now = start; now < start + 30s; now += 1s) {
        race.failed(1, {Cause::no_answer}, now);
        REQUIRE_FALSE(race.is_lost(now));
    }
}

TEST_CASE("a route keeps to small packets only once it has dropped large ones twice") {
    Race race(routes({nic("10.1.0.1/24")}, {nic("10.1.0.2/24")}), {30s}, {start}, start, 1);
    for (const bool narrow : {false, true}) {
        race.failed(0, wireup::Outcome::of(Refusal::large_packets), start);
        CHECK(race.runners()[0].route.narrow == narrow);
    }
}

TEST_CASE("a carrier with no working port gives way in two seconds however many routes it has") {
    Record peer = record_of(
        {nic("10.1.0.2/24"), nic("10.1.0.3/24"), nic("10.1.0.4/24"), nic("10.1.0.5/24")}, 2);
    peer.components.emplace_back("openib");
    const std::vector ours{nic("10.1.0.1/24")};
    Race race(rank_routes({{"openib", Reach::network, false}, {"tcp", Reach::network}}, ours,
                          record_of(ours, 1), peer),
              {30s}, {start, true}, start, 1);
    Time now = start;
    for (std::optional<std::size_t> runner; !runner || *runner < 4;
         now = std::max(now, race.next_event())) {
        runner = race.start_next(now);
        REQUIRE(now <= start + 2s);
        race.connected(runner.value(), now);
        race.failed(*runner, wireup::Outcome::of(Refusal::unusable), now);
    }
}

TEST_CASE("being told to wait extends the deadline to ten times its length") {
    Race race(routes({nic("10.1.0.1/24")}, {nic("10.1.0.2/24")}), {30s}, {start}, start, 1);
    Time now = start;
    for (; !race.is_lost(now); now += 10s) race.told_to_wait(0, now);
    CHECK(now == start + 300s);
}

}  // namespace ferry::test
