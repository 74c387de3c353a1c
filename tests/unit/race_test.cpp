#include "framework/wireup/race.hpp"

#include <map>
#include <set>

#include "tests/support/catch.hpp"
#include "tests/unit/routes.hpp"

namespace ferry::wireup {
namespace {

using namespace std::chrono_literals;
using Cause = Outcome::Cause;

const Time start{};
const Race::History after_traffic{.since = start, .was_linked = true, .has_worked = true};
const auto refused = Outcome::of(make_error_code(std::errc::connection_refused));

// Fails every attempt at once, and returns when the race is lost.
Duration lose(Race& race, const Outcome& outcome) {
    Time now = start;
    for (; !race.is_lost(now); now = std::max(now, race.next_event())) {
        while (const auto runner = race.start_next(now)) race.failed(*runner, outcome, now);
    }
    return now - start;
}

}  // namespace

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

TEST_CASE("the next component gets its turn for failures and not for silence") {
    Race race(routes({loopback}, {loopback}, true), {30s}, {start}, start, 1);
    Time now = start;
    for (; now < start + 100s; now += 10s) {
        REQUIRE(race.start_next(now + 1s) == 0U);
        REQUIRE_FALSE(race.start_next(now + 10s));
        race.connected(0, now);
        race.failed(0, {Cause::silent}, now + 10s);
    }
    REQUIRE(race.start_next(now + 1s) == 0U);
    race.failed(0, {Cause::hung_up}, now);
    CHECK(race.runners()[1].start == now + 10s);
}

TEST_CASE("silence gets the outage timeout from a known host or a kernel that accepts") {
    const auto remote = routes({nic("10.1.0.1/24")}, {nic("10.1.0.2/24")});
    const auto silence = GENERATE(Outcome{Cause::no_answer},
                                  Outcome::of(make_error_code(std::errc::host_unreachable)));
    const auto lasts = [&](Race::History history, const Outcome& outcome) {
        Race race(remote, {30s, 200s}, history, start, 1);
        return lose(race, outcome);
    };
    CHECK(lasts({start}, silence) == 30s);
    CHECK(lasts({.since = start, .host_was_reached = true}, silence) == 200s);
    CHECK(lasts(after_traffic, silence) == 200s);
    CHECK(lasts({start}, {Cause::silent}) == 200s);
    CHECK(lasts({.since = start, .host_was_reached = true}, refused) == 30s);
    CHECK(lasts({.since = start, .host_was_reached = true}, {Cause::hung_up}) == 30s);
}

TEST_CASE("a stopped peer is still awaited when its backlog is full") {
    Race race(routes({nic("10.1.0.1/24")}, {nic("10.1.0.2/24")}), {30s}, {start}, start, 1);
    race.connected(0, start);
    Time now = start + 10s;
    for (; !race.is_lost(now); now += 10s) race.failed(0, {Cause::no_answer}, now);
    CHECK(now == start + 900s);
}

TEST_CASE("refusals beside silence mean death only at the address that has worked") {
    const bool has_worked_there = GENERATE(false, true);
    Race::History history = after_traffic;
    history.known_address = Address::parse(has_worked_there ? "10.1.0.2" : "10.1.0.3");
    Race race(routes({nic("10.1.0.1/24")}, {nic("10.1.0.2/24"), nic("10.1.0.3/24")}), {30s},
              history, start, 1);
    race.failed(1, {Cause::no_answer}, start);
    Time now = start;
    for (race.failed(0, refused, now); !race.is_lost(now); race.failed(0, refused, now)) now += 1s;
    CHECK(now - start == (has_worked_there ? 30s : 900s));
}

TEST_CASE("a fabric's lack of memory does not end the search for another component") {
    Race race(routes({nic("10.1.0.1/24")}, {nic("10.1.0.2/24")}), {30s}, after_traffic, start, 1);
    CHECK(lose(race, {Cause::system, make_error_code(std::errc::not_enough_memory),
                      Refusal::unusable}) == 900s);
}

TEST_CASE("a peer that answers and then fails each time has no claim to the outage timeout") {
    Race race(routes({nic("10.1.0.1/24")}, {nic("10.1.0.2/24")}), {30s}, {start}, start, 1);
    Time now = start;
    for (; !race.is_lost(now); now += 1s) {
        race.answered(0, now);
        race.failed(0, Outcome::of(Refusal::unusable), now + 1ms);
    }
    CHECK(now == start + 30s);
}

TEST_CASE("a silent route is dialed anew every few seconds whatever the timeouts") {
    const Duration timeout = GENERATE(30s, 10'000s);
    const bool connects = GENERATE(false, true);
    Race race(routes({nic("10.1.0.1/24")}, {nic("10.1.0.2/24")}), {timeout, 100'000s},
              after_traffic, start, 1);
    for (Time now = start; now < start + 1000s; now = race.next_event()) {
        REQUIRE(race.start_next(now) == 0U);
        if (connects) race.connected(0, now);
        REQUIRE(race.next_event() <= now + 3s);
    }
}

TEST_CASE("hundreds of silent addresses are all tried within seconds and few at a time") {
    std::vector<Nic> theirs;
    for (unsigned i = 1; i <= 250; ++i)
        theirs.push_back(nic(("172.21." + std::to_string(i) + ".1/24").c_str(), Kind::network, i));
    Race race(routes({nic("10.1.0.1/24")}, theirs), {30s}, {start}, start, 1);
    REQUIRE(race.runners().size() == 250);
    std::map<std::size_t, Time> under_way;
    std::set<std::size_t> tried;
    for (Time now = start; now < start + 20s; now += 2ms) {
        REQUIRE((now < start + 5s || tried.size() == 250));
        std::erase_if(under_way, [&](const auto& attempt) {
            if (attempt.second <= now) race.failed(attempt.first, {Cause::no_answer}, now);
            return attempt.second <= now;
        });
        while (const auto runner = race.start_next(now)) {
            under_way.emplace(*runner, now + race.time_to_connect(*runner));
            tried.insert(*runner);
        }
        REQUIRE(under_way.size() < 50);
    }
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
    Race hung_up(remote, {30s}, after_traffic, start, 1);
    CHECK(lose(hung_up, {Cause::hung_up}) == 900s);
    Race kept(remote, {30s},
              {.since = start, .was_linked = true, .has_worked = true, .link_is_kept = true}, start,
              1);
    CHECK(std::chrono::floor<std::chrono::seconds>(lose(kept, refused)) == 30s);
}

TEST_CASE("an old refusal or lack of descriptors does not cut the deadline short") {
    const auto first = GENERATE(Outcome(refused), Outcome::of(Refusal::descriptors));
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
        race.failed(0, Outcome::of(Refusal::large_packets), start);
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
        race.failed(*runner, Outcome::of(Refusal::unusable), now);
    }
}

}  // namespace ferry::wireup
