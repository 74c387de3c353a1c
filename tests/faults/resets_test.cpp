// Real sockets that are reset under a running session.
#include <future>

#include "framework/wireup/handshake.hpp"
#include "tests/faults/relay.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/pattern.hpp"
#include "tests/support/says.hpp"

namespace ferry::test {

TEST_CASE("a thousand resets during traffic lose nothing") {
    Job job(2);
    job.open_all({{"btl", "tcp"}});
    std::atomic<bool> enough = false;
    const Relay to_first(job.record(0), reset_now_and_then(1'000'000, enough));
    const Relay to_second(job.record(1), reset_now_and_then(2'000'000, enough));
    job.show(1, 0, to_first.record());
    job.show(0, 1, to_second.record());
    Series there(job[1]);
    Series back(job[0]);
    Endpoint second = job[0].endpoint(1);
    Endpoint first = job[1].endpoint(0);

    REQUIRE(job.run_until([&] {
        const bool failed = there.send(second, there.received() + 20) < 0 ||
                            back.send(first, back.received() + 20) < 0;
        return failed || std::min(first.counters().resumes, second.counters().resumes) >= 1000;
    }));
    enough = true;
    REQUIRE(job.log(0) + job.log(1) == "");
    REQUIRE(job.run_until(
        [&] { return there.received() >= there.sent() && back.received() >= back.sent(); }));

    CHECK(to_first.faults() + to_second.faults() >= 1000);
    CHECK(std::min(there.sent(), back.sent()) > 1000);
    CHECK(job.close(0) == FERRY_DONE);
    CHECK(job.close(1) == FERRY_DONE);
    CHECK(there.received() == there.sent());
    CHECK(back.received() == back.sent());
    CHECK(there.wrong() + back.wrong() == 0);
    CHECK(job.log(0) + job.log(1) == "");
}

TEST_CASE("ranks on self and sm and tcp add to one counter exactly while connections are reset") {
    Job job(3);
    job.open(0, {{"btl", "self,sm,tcp"}});
    job.open(1, {{"btl", "sm"}});
    job.open(2, {{"btl", "tcp"}});
    auto home = net::ModexRecord::decode(job.record(0)).value();
    home.socket_name.clear();
    std::atomic<bool> enough = false;
    const Relay to_home(home.encode(), reset_now_and_then(1'000'000, enough));
    const Relay from_home(job.record(2), reset_now_and_then(2'000'000, enough));
    job.show(2, 0, to_home.record());
    job.show(0, 2, from_home.record());
    std::vector<std::byte> own(1'000'000);
    const Region region = GENERATE(false, true) ? job[0].allocate(own.size()) : job[0].expose(own);
    const Key key = region.key();

    // Returns the value that each of its additions found. Puts and gets are reset as well.
    std::atomic<int> wrong = 0;
    const auto add = [&](std::uint32_t rank) {
        std::vector<std::uint64_t> found;
        Endpoint peer = job[rank].endpoint(0);
        for (Request request; !enough && wrong == 0;
             std::this_thread::sleep_for(rank == 2 ? 0us : 20us)) {
            peer.atomic({FERRY_ADD, 8, 1, 0}, &found.emplace_back(), key, 0, request);
            if (job[rank].finish(request) != FERRY_DONE) ++wrong;
            if (rank != 2) continue;
            const auto out = pattern(mixed_size(found.size(), 200'000), found.size());
            std::vector<std::byte> back(out.size());
            peer.put(out, key, 9, request);
            if (job[rank].finish(request) == FERRY_DONE) peer.get(back, key, 9, request);
            if (job[rank].finish(request) != FERRY_DONE || back != out) ++wrong;
            enough = peer.counters().resumes >= 300;
        }
        return found;
    };
    std::array<std::future<std::vector<std::uint64_t>>, 3> adders;
    for (std::uint32_t rank = 0; rank < 3; ++rank)
        adders[rank] = std::async(std::launch::async, add, rank);
    std::vector<std::uint64_t> found;
    for (std::uint32_t rank = 0; rank < 3; ++rank) {
        const auto some = adders[rank].get();
        CHECK(some.size() > 1);
        CHECK(job[rank].endpoint(0).counters().component ==
              std::string(std::array{"self", "sm", "tcp"}[rank]));
        found.insert(found.end(), some.begin(), some.end());
    }
    REQUIRE(wrong == 0);
    CHECK(to_home.faults() + from_home.faults() >= 300);
    std::vector<std::uint64_t> each_once(found.size());
    std::iota(each_once.begin(), each_once.end(), 0);
    std::sort(found.begin(), found.end());
    CHECK((found == each_once));
    CHECK(std::atomic_ref(*reinterpret_cast<std::uint64_t*>(region.bytes().data())).load() ==
          found.size());
    CHECK(job.close(2) == FERRY_DONE);
}

TEST_CASE("a close that is reset at its first or second piece is still clean") {
    const int pieces_before_reset = GENERATE(0, 1);
    Job job(2);
    job.open_all({{"btl", "tcp"}});
    std::atomic<int> countdown = -1;
    const Relay relay(job.record(1), [&](const Relay::Piece&) {
        return countdown >= 0 && countdown-- == 0 ? Relay::Verdict::reset : Relay::Verdict::pass;
    });
    job.show(0, 1, relay.record());
    REQUIRE(deliver(job, 0, 1) == FERRY_DONE);
    Series series(job[1]);
    countdown = pieces_before_reset;
    REQUIRE(series.send(job[0].endpoint(1), 5) == FERRY_DONE);
    CHECK(job.close(0) == FERRY_DONE);
    CHECK(relay.faults() == 1);
    REQUIRE(job.run_until([&] { return job[1].endpoint(0).connect() < 0; }));
    CHECK(job[1].endpoint(0).connect() == FERRY_CLOSED);
    CHECK(series.received() == 5);
    CHECK(job.log(0) + job.log(1) == "");
}

TEST_CASE("links that connect and carry nothing do not put the deadline off") {
    const bool carried_data = GENERATE(false, true);
    Job job(2, "empty" + std::to_string(getpid()));  // A host has one line for each job.
    job.open_all({{"btl", "tcp"},
                  {"btl_base_connect_timeout", "1"},
                  {"btl_base_outage_timeout", carried_data ? "4" : "1000"}});
    std::atomic<bool> resets = !carried_data;
    const auto after_handshake = [&](const Relay::Piece& piece) {
        return piece.bytes.size() == sizeof(wireup::Packet) || !resets ? Relay::Verdict::pass
                                                                       : Relay::Verdict::reset;
    };
    const Relay to_first(job.record(0), after_handshake);
    const Relay to_second(job.record(1), after_handshake);
    job.show(1, 0, to_first.record());
    job.show(0, 1, to_second.record());
    if (carried_data) REQUIRE(deliver(job, 0, 1) == FERRY_DONE);
    if (carried_data) REQUIRE(deliver(job, 1, 0) == FERRY_DONE);
    resets = true;
    CHECK(deliver(job, 0, 1) < 0);
    CHECK(to_first.faults() + to_second.faults() > 1);
    CHECK(says(job.log(0) + job.log(1), "awaited-traffic") == carried_data);
    for (const std::uint32_t rank : {0U, 1U})
        CHECK(job.log(rank).find("Still waiting") == job.log(rank).rfind("Still waiting"));
}

TEST_CASE("a verbose rank logs a break and the link that replaces it") {
    Job job(2);
    job.open_all({{"btl", "tcp"}, {"btl_base_verbose", "1"}});
    std::atomic<bool> resets = false;
    const Relay relay(job.record(1), [&](const Relay::Piece&) {
        return resets.exchange(false) ? Relay::Verdict::reset : Relay::Verdict::pass;
    });
    job.show(0, 1, relay.record());
    REQUIRE(deliver(job, 0, 1) == FERRY_DONE);
    resets = true;
    REQUIRE(deliver(job, 0, 1) == FERRY_DONE);
    CHECK(job.run_until([&] { return says(job.log(0) + job.log(1), "link-broke"); }));
    CHECK(job.run_until([&] { return Contains("Link 2 to rank 1").match(job.log(0)); }));
}

TEST_CASE("of many peers, the report lists only those that have had faults") {
    Job job(20);
    job.open_all({{"btl", "tcp"}, {"btl_base_report", "1"}});
    std::atomic<bool> resets_next = false;
    const Relay relay(job.record(7), [&](const Relay::Piece& /*piece*/) {
        return resets_next.exchange(false) ? Relay::Verdict::reset : Relay::Verdict::pass;
    });
    job.show(0, 7, relay.record());
    for (std::uint32_t rank = 1; rank < 20; ++rank) REQUIRE(deliver(job, 0, rank) == FERRY_DONE);
    resets_next = true;
    REQUIRE(deliver(job, 0, 7) == FERRY_DONE);
    REQUIRE(job.close(0) == FERRY_DONE);
    CHECK(says(job.log(0), "report", "report-peer", "report-counters"));
    CHECK_THAT(job.log(0), Contains("peers=tcp:19 sent=20/0B") &&
                               Contains("\n  rank 7: component=tcp sent=2/0B"));
    CHECK(std::ranges::count(job.log(0), '\n') == 2);
}

}  // namespace ferry::test
