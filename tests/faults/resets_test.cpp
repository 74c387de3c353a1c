// Real sockets that are reset under a running session.
#include "framework/wireup/handshake.hpp"
#include "tests/faults/relay.hpp"
#include "tests/support/catch.hpp"

namespace ferry::test {
namespace {

// Resets each connection after a seeded number of bytes, and with it loses what it was holding.
Relay::Judge reset_now_and_then(std::uint32_t seed, const std::atomic<bool>& enough) {
    return [seed, &enough](const Relay::Piece& piece) {
        std::mt19937 random(seed + std::uint32_t(piece.connection));
        const std::size_t limit = random() % (random() % 4 == 0 ? 200'000 : 4'000);
        const bool due = piece.before + piece.bytes.size() > 5 * sizeof(wireup::Packet) + limit;
        return due && !enough ? Relay::Verdict::reset : Relay::Verdict::pass;
    };
}

}  // namespace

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

TEST_CASE("a close that is reset at any point is still clean") {
    const int spoilt = GENERATE(0, 1);
    Job job(2);
    job.open_all({{"btl", "tcp"}});
    std::atomic<int> countdown = -1;
    const Relay relay(job.record(1), [&](const Relay::Piece&) {
        return countdown >= 0 && countdown-- == 0 ? Relay::Verdict::reset : Relay::Verdict::pass;
    });
    job.show(0, 1, relay.record());
    REQUIRE(deliver(job, 0, 1) == FERRY_DONE);
    Series series(job[1]);
    countdown = spoilt;
    REQUIRE(series.send(job[0].endpoint(1), 5) == FERRY_DONE);
    CHECK(job.close(0) == FERRY_DONE);
    CHECK(relay.faults() == 1);
    REQUIRE(job.run_until([&] { return job[1].endpoint(0).connect() < 0; }));
    CHECK(job[1].endpoint(0).connect() == FERRY_CLOSED);
    CHECK(series.received() == 5);
    CHECK(job.log(0) + job.log(1) == "");
}

TEST_CASE("links that connect and never carry anything do not put the deadline off") {
    Job job(2);
    job.open_all({{"btl", "tcp"}, {"btl_base_connect_timeout", "1"}});
    const auto after_handshake = [](const Relay::Piece& piece) {
        return piece.bytes.size() == sizeof(wireup::Packet) ? Relay::Verdict::pass
                                                            : Relay::Verdict::reset;
    };
    const Relay to_first(job.record(0), after_handshake);
    const Relay to_second(job.record(1), after_handshake);
    job.show(1, 0, to_first.record());
    job.show(0, 1, to_second.record());
    CHECK(deliver(job, 0, 1) < 0);
    CHECK(to_first.faults() + to_second.faults() > 1);
}

}  // namespace ferry::test
