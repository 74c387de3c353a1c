#include "framework/wireup/dialer.hpp"

#include <map>
#include <set>

#include "tests/support/catch.hpp"
#include "tests/unit/routes.hpp"

namespace ferry::wireup {
namespace {

using namespace std::chrono_literals;
using Cause = Outcome::Cause;

const Time start{};
const Dialer::History after_traffic{.since = start, .was_linked = true, .carried_data = true};
const auto refused = Outcome::of(make_error_code(std::errc::connection_refused));

// Fails every attempt at once, and returns when the dialer gives up.
Duration lose(Dialer& dialer, const Outcome& outcome) {
    Time now = start;
    for (; !dialer.is_lost(now); now = std::max(now, dialer.next_event())) {
        while (const auto candidate = dialer.start_next(now))
            dialer.failed(*candidate, outcome, now);
    }
    return now - start;
}

}  // namespace

TEST_CASE("addresses start a short time apart or at once when one fails") {
    const auto ranked =
        routes({nic("10.1.0.1/24")}, {nic("10.1.0.2/24"), nic("10.1.0.3/24"), nic("10.1.0.4/24")});
    Dialer dialer(ranked, {30s}, {start}, start, 1);
    CHECK(dialer.start_next(start) == 0U);
    CHECK_FALSE(dialer.start_next(start + 99ms));
    CHECK(dialer.start_next(start + 100ms) == 1U);
    dialer.failed(1, refused, start + 101ms);
    CHECK(dialer.start_next(start + 101ms) == 1U);
    CHECK(dialer.start_next(start + 101ms) == 2U);
}

TEST_CASE("the next component gets its turn for failures and not for silence") {
    Dialer dialer(routes({loopback}, {loopback}, true), {30s}, {start}, start, 1);
    Time now = start;
    for (; now < start + 100s; now += 10s) {
        REQUIRE(dialer.start_next(now + 1s) == 0U);
        REQUIRE_FALSE(dialer.start_next(now + 10s));
        dialer.connected(0, now);
        dialer.failed(0, {Cause::silent}, now + 10s);
    }
    REQUIRE(dialer.start_next(now + 1s) == 0U);
    dialer.failed(0, {Cause::hung_up}, now);
    CHECK(dialer.candidates()[1].start == now + 10s);
}

TEST_CASE("silence gets the outage timeout from a known host or a kernel that accepts") {
    const auto remote = routes({nic("10.1.0.1/24")}, {nic("10.1.0.2/24")});
    const auto silence = GENERATE(Outcome{Cause::no_answer},
                                  Outcome::of(make_error_code(std::errc::host_unreachable)));
    const auto lasts = [&](Dialer::History history, const Outcome& outcome) {
        Dialer dialer(remote, {30s, 200s}, history, start, 1);
        return lose(dialer, outcome);
    };
    CHECK(lasts({start}, silence) == 30s);
    CHECK(lasts({.since = start, .host_was_reached = true}, silence) == 200s);
    CHECK(lasts(after_traffic, silence) == 200s);
    CHECK(lasts({start}, {Cause::silent}) == 200s);
    CHECK(lasts({.since = start, .host_was_reached = true}, refused) == 30s);
    CHECK(lasts({.since = start, .host_was_reached = true}, {Cause::hung_up}) == 30s);
}

TEST_CASE("a stopped peer is still awaited when its backlog is full") {
    Dialer dialer(routes({nic("10.1.0.1/24")}, {nic("10.1.0.2/24")}), {30s}, {start}, start, 1);
    dialer.connected(0, start);
    Time now = start + 10s;
    for (; !dialer.is_lost(now); now += 10s) dialer.failed(0, {Cause::no_answer}, now);
    CHECK(now == start + 900s);
}

TEST_CASE("refusals beside silence mean death only at the address that has worked") {
    const bool has_worked_there = GENERATE(false, true);
    Dialer::History history = after_traffic;
    history.known_address = Address::parse(has_worked_there ? "10.1.0.2" : "10.1.0.3");
    Dialer dialer(routes({nic("10.1.0.1/24")}, {nic("10.1.0.2/24"), nic("10.1.0.3/24")}), {30s},
                  history, start, 1);
    dialer.failed(1, {Cause::no_answer}, start);
    Time now = start;
    for (dialer.failed(0, refused, now); !dialer.is_lost(now); dialer.failed(0, refused, now))
        now += 1s;
    CHECK(now - start == (has_worked_there ? 30s : 900s));
}

TEST_CASE("a fabric's lack of memory does not end the search for another component") {
    Dialer dialer(routes({nic("10.1.0.1/24")}, {nic("10.1.0.2/24")}), {30s}, after_traffic, start,
                  1);
    CHECK(lose(dialer, {Cause::system, make_error_code(std::errc::not_enough_memory),
                        RejectReason::unusable}) == 900s);
}

TEST_CASE("a peer that answers and then fails each time does not get the outage timeout") {
    Dialer dialer(routes({nic("10.1.0.1/24")}, {nic("10.1.0.2/24")}), {30s}, {start}, start, 1);
    Time now = start;
    for (; !dialer.is_lost(now); now += 1s) {
        dialer.answered(0, now);
        dialer.failed(0, Outcome::of(RejectReason::unusable), now + 1ms);
    }
    CHECK(now == start + 30s);
}

TEST_CASE("a silent route is dialed anew every few seconds whatever the timeouts") {
    const Duration timeout = GENERATE(30s, 10'000s);
    const bool connects = GENERATE(false, true);
    Dialer dialer(routes({nic("10.1.0.1/24")}, {nic("10.1.0.2/24")}), {timeout, 100'000s},
                  after_traffic, start, 1);
    for (Time now = start; now < start + 1000s; now = dialer.next_event()) {
        REQUIRE(dialer.start_next(now) == 0U);
        if (connects) dialer.connected(0, now);
        REQUIRE(dialer.next_event() <= now + 3s);
    }
}

TEST_CASE("hundreds of silent addresses are all tried within seconds and few at a time") {
    std::vector<Nic> theirs;
    for (unsigned i = 1; i <= 250; ++i)
        theirs.push_back(nic(("172.21." + std::to_string(i) + ".1/24").c_str(), Kind::network, i));
    Dialer dialer(routes({nic("10.1.0.1/24")}, theirs), {30s}, {start}, start, 1);
    REQUIRE(dialer.candidates().size() == 250);
    std::map<std::size_t, Time> under_way;
    std::set<std::size_t> tried;
    for (Time now = start; now < start + 20s; now += 2ms) {
        REQUIRE((now < start + 5s || tried.size() == 250));
        std::erase_if(under_way, [&](const auto& attempt) {
            if (attempt.second <= now) dialer.failed(attempt.first, {Cause::no_answer}, now);
            return attempt.second <= now;
        });
        while (const auto candidate = dialer.start_next(now)) {
            under_way.emplace(*candidate, now + dialer.time_to_connect(*candidate));
            tried.insert(*candidate);
        }
        REQUIRE(under_way.size() < 50);
    }
}

TEST_CASE("refusals mean death after five seconds only where no firewall is likely") {
    const auto remote = routes({nic("10.1.0.1/24")}, {nic("10.1.0.2/24"), nic("10.1.0.3/24")});
    Dialer first_time(remote, {30s}, {start}, start, 1);
    CHECK(lose(first_time, refused) == 30s);
    CHECK(first_time.candidates()[0].failures < 60);

    Dialer after_break(remote, {30s}, {start, true, true}, start, 1);
    Dialer local(routes({loopback}, {loopback}, true), {30s}, {start}, start, 1);
    for (Dialer* dialer : {&after_break, &local}) {
        CHECK(std::chrono::floor<std::chrono::seconds>(lose(*dialer, refused)) == 5s);
    }
    Dialer only_dialed_in(remote, {30s}, {start, true, false}, start, 1);
    CHECK(std::chrono::floor<std::chrono::seconds>(lose(only_dialed_in, refused)) == 10s);
    Dialer hung_up(remote, {30s}, after_traffic, start, 1);
    CHECK(lose(hung_up, {Cause::hung_up}) == 900s);
    Dialer kept(remote, {30s},
                {.since = start, .was_linked = true, .carried_data = true, .link_is_stalled = true},
                start, 1);
    CHECK(std::chrono::floor<std::chrono::seconds>(lose(kept, refused)) == 30s);
}

TEST_CASE("an old refusal or lack of descriptors does not cut the deadline short") {
    const auto first = GENERATE(Outcome(refused), Outcome::of(RejectReason::descriptors));
    const auto two_ways =
        routes({nic("10.1.0.1/24"), nic("10.1.0.3/24", Kind::network, 2)}, {nic("10.1.0.2/24")});
    REQUIRE(texts(two_ways) == Texts{"10.1.0.2:9", "10.1.0.2:9 from 10.1.0.3"});
    Dialer dialer(two_ways, {30s}, {start, true, true}, start, 1);
    dialer.failed(0, first, start);
    for (Time now = start; now < start + 30s; now += 1s) {
        dialer.failed(1, {Cause::no_answer}, now);
        REQUIRE_FALSE(dialer.is_lost(now));
    }
}

TEST_CASE("a route keeps to small packets only once it has dropped large ones twice") {
    Dialer dialer(routes({nic("10.1.0.1/24")}, {nic("10.1.0.2/24")}), {30s}, {start}, start, 1);
    for (const bool small_mss : {false, true}) {
        dialer.failed(0, Outcome::of(RejectReason::large_packets), start);
        CHECK(dialer.candidates()[0].route.small_mss == small_mss);
    }
}

TEST_CASE("a transport with no working port gives way in two seconds however many routes it has") {
    ModexRecord peer = record_of(
        {nic("10.1.0.2/24"), nic("10.1.0.3/24"), nic("10.1.0.4/24"), nic("10.1.0.5/24")}, 2);
    peer.components.emplace_back("openib");
    const std::vector ours{nic("10.1.0.1/24")};
    Dialer dialer(rank_routes({{"openib", Reach::network, {false}}, {"tcp", Reach::network}}, ours,
                              record_of(ours, 1), peer),
                  {30s}, {start, true}, start, 1);
    Time now = start;
    for (std::optional<std::size_t> candidate; !candidate || *candidate < 4;
         now = std::max(now, dialer.next_event())) {
        candidate = dialer.start_next(now);
        REQUIRE(now <= start + 2s);
        dialer.connected(candidate.value(), now);
        dialer.failed(*candidate, Outcome::of(RejectReason::unusable), now);
    }
}

}  // namespace ferry::wireup
