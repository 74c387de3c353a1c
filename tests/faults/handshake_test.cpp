// A peer that fails at each step of the handshake.
#include <cstring>
#include <future>

#include "framework/wireup/handshake.hpp"
#include "tests/faults/echo_process.hpp"
#include "tests/faults/relay.hpp"
#include "tests/support/says.hpp"

namespace ferry::test {
namespace {

using Verdict = Relay::Verdict;
using wireup::Step;

bool is_step(const Relay::Piece& piece, Step step) {
    wireup::Packet packet;
    if (piece.bytes.size() != sizeof packet) return false;
    std::memcpy(&packet, piece.bytes.data(), sizeof packet);
    return packet.magic == net::protocol_magic && packet.step == step;
}

// Both timeouts.
Settings giving_up_after(const std::string& component, const std::string& seconds) {
    return {{"btl", component},
            {"btl_base_connect_timeout", seconds},
            {"btl_base_outage_timeout", seconds}};
}

// Each step, with either end leading, on each component.
struct Case {
    std::string component = GENERATE("sm", "tcp");
    std::uint32_t dialer = GENERATE(0U, 1U);
    Step step = GENERATE(Step::hello, Step::wait, Step::challenge, Step::proof, Step::grant,
                         Step::confirm, Step::ready);
    std::uint32_t acceptor = 1 - dialer;
};

void expect_stop_to_be_outlasted_or_reported(const Case& given, bool goes_on) {
    CAPTURE(given.component, given.dialer, given.step, goes_on);
    Job job(2);
    job.open(given.dialer, giving_up_after(given.component, goes_on ? "3" : "0.4"));
    const EchoProcess peer(job, given.dialer, given.component, "30");
    std::atomic<bool> stopped = false;
    const Relay relay(peer.record, [&](const Relay::Piece& piece) {
        if (!is_step(piece, given.step) || stopped) return Verdict::pass;
        peer.signal(SIGSTOP);
        stopped = true;
        return Verdict::pass;
    });
    job.show(given.dialer, given.acceptor, relay.record());

    // The handshake ends without the peer's help if all that it had to say was already said.
    Endpoint endpoint = job[given.dialer].endpoint(given.acceptor);
    endpoint.connect();
    REQUIRE(eventually([&] { return stopped.load(); }));
    // One that goes on has been stopped for longer than an attempt may take.
    job[given.dialer].wait_until([&] { return endpoint.connect() != FERRY_AGAIN; },
                                 goes_on ? 1100ms : 60s);
    if (!goes_on && endpoint.connect() != FERRY_DONE) {
        CHECK(endpoint.connect() == FERRY_UNREACHABLE);
        CHECK_THAT(job.log(given.dialer), Contains("the handshake was not answered"));
    } else {
        peer.signal(SIGCONT);
        const Status status = echo(job, given.dialer);
        // A loss can only be the peer's own end, an error on a socket, or the relay's doing.
        CAPTURE(peer.account(), job.log(given.dialer), relay.endings());
        CHECK(status == FERRY_DONE);
        CHECK(job.close(given.dialer) == FERRY_DONE);
        CHECK(job.log(given.dialer) == "");
    }
    peer.signal(SIGKILL);
}

}  // namespace

TEST_CASE("a retry gets through a handshake that is closed or silenced at any step") {
    const Case given;
    // Nothing sits between the ends of a Unix socket, so a ready that was sent does arrive.
    const bool can_be_lost = given.component != "sm" || given.step != Step::ready;
    const Verdict fault = GENERATE(Verdict::close, Verdict::silence);
    const Verdict verdict = can_be_lost ? fault : Verdict::pass;
    CAPTURE(given.component, given.dialer, given.step, verdict);
    Job job(2);
    job.open_all({{"btl", given.component}, {"btl_base_connect_timeout", "1.5"}});
    const Relay relay(job.record(given.acceptor), [&](const Relay::Piece& piece) {
        return piece.connection == 0 && is_step(piece, given.step) ? verdict : Verdict::pass;
    });
    job.show(given.dialer, given.acceptor, relay.record());

    CHECK(deliver(job, given.dialer, given.acceptor) == FERRY_DONE);
    CHECK(relay.faults() == (can_be_lost ? 1 : 0));
    CHECK(job.close(0) == FERRY_DONE);
    CHECK(job.close(1) == FERRY_DONE);
    CHECK(job.log(0) + job.log(1) == "");
}

TEST_CASE("the deadline reports a handshake that is always closed or silenced") {
    const std::string component = GENERATE("sm", "tcp");
    const Step step = GENERATE(Step::hello, Step::challenge, Step::proof, Step::grant);
    const Verdict verdict = GENERATE(Verdict::close, Verdict::silence);
    CAPTURE(component, step, verdict);
    Job job(2);
    job.open(0);
    job.open(1, giving_up_after(component, "0.4"));
    auto record = net::ModexRecord::decode(job.record(0)).value();
    if (component == "tcp") record.socket_name.clear();
    const Relay relay(record.encode(), [&](const Relay::Piece& piece) {
        return is_step(piece, step) ? verdict : Verdict::pass;
    });
    job.show(1, 0, relay.record());

    const auto start = std::chrono::steady_clock::now();
    CHECK(deliver(job, 1, 0) == FERRY_UNREACHABLE);
    CHECK(std::chrono::steady_clock::now() - start >= 400ms);
    CHECK(relay.faults() > 0);
    CHECK_THAT(job.log(1), Contains("rank 0 on " + record.host_name + ", is unreachable") &&
                               Contains(component + " " + route_to(relay.record()).text() + ": "));
}

TEST_CASE("a peer that is killed at any step is reported") {
    const Case given;
    CAPTURE(given.component, given.dialer, given.step);
    Job job(2);
    job.open(given.dialer, giving_up_after(given.component, "0.4"));
    const EchoProcess peer(job, given.dialer, given.component, "30");
    std::atomic<bool> killed = false;
    const Relay relay(peer.record, [&](const Relay::Piece& piece) {
        if (is_step(piece, given.step) && !killed.exchange(true)) peer.signal(SIGKILL);
        return Verdict::pass;
    });
    job.show(given.dialer, given.acceptor, relay.record());

    const Status status = echo(job, given.dialer);
    CHECK((status == FERRY_UNREACHABLE || status == FERRY_PEER_LOST));
    CHECK(killed);
    CHECK_THAT(job.log(given.dialer), Contains("The peer, rank " + std::to_string(given.acceptor)));
}

TEST_CASE("a peer that is stopped at any step is reached when it goes on or else reported") {
    const Case given;
    expect_stop_to_be_outlasted_or_reported(given, GENERATE(true, false));
}

TEST_CASE("a leader that is stopped at the confirm of an sm link is reached a hundred times",
          "[.long]") {
    for (int run = 0; run < 100; ++run)
        expect_stop_to_be_outlasted_or_reported({"sm", 1, Step::confirm}, true);
}

TEST_CASE("a follower that gives up after its confirm is not taken for dead") {
    Job job(2);
    job.open(0, {{"btl", "sm"}});
    job.open(1, giving_up_after("sm", "1"));
    const Relay relay(job.record(0), [&](const Relay::Piece& piece) {
        return is_step(piece, Step::ready) ? Verdict::silence : Verdict::pass;
    });
    job.show(1, 0, relay.record());
    CHECK(deliver(job, 1, 0) == FERRY_UNREACHABLE);
    CHECK(relay.faults() == 1);
    REQUIRE(job.run_until([&] { return job[0].endpoint(1).connect() < 0; }));
    CHECK(says(job.log(0), "given-up-by-peer"));
}

TEST_CASE("a close in a handshake from the grant on is not taken for a death") {
    const std::string component = GENERATE("sm", "tcp");
    const std::uint32_t closer = GENERATE(0U, 1U);
    const Step step = GENERATE(Step::grant, Step::confirm, Step::ready);
    CAPTURE(component, closer, step);
    Job job(2);
    job.open_all({{"btl", component}, {"btl_base_connect_timeout", "2"}});
    std::future<Status> closed;
    std::atomic<bool> closing = false;
    const Relay relay(job.record(closer), [&](const Relay::Piece& piece) {
        if (is_step(piece, step) && !closing) {
            closed = std::async(std::launch::async, [&] { return job[closer].close(); });
            closed.wait_for(50ms);  // It may have to wait for this packet.
            closing = true;
        }
        return Verdict::pass;
    });
    job.show(1 - closer, closer, relay.record());

    Endpoint peer = job[1 - closer].endpoint(closer);
    REQUIRE(job.run_until(1 - closer, [&] { return peer.connect() < 0 && closing; }));
    CHECK(closed.get() == FERRY_DONE);
    // A follower that has not seen the grant has agreed to nothing, and is merely not there.
    CHECK(peer.connect() ==
          (closer == 1 && step == Step::grant ? FERRY_UNREACHABLE : FERRY_CLOSED));
}

TEST_CASE("tcp takes over at once when sm cannot reach the peer") {
    Job job(2);
    job.open_all({{"btl_base_connect_timeout", "1000"}});
    auto record = net::ModexRecord::decode(job.record(1)).value();
    record.socket_name += "-gone";
    job.show(0, 1, record.encode());
    CHECK(deliver(job, 0, 1) == FERRY_DONE);
    CHECK(job[0].endpoint(1).counters().component == std::string("tcp"));
    CHECK(job[0].endpoint(1).counters().retries > 0);
}

}  // namespace ferry::test
