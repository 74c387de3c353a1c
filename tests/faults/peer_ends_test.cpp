// A peer that is stopped, is killed or closes, once it is connected.
#include "tests/faults/echo_process.hpp"
#include "tests/support/says.hpp"

namespace ferry::test {

TEST_CASE("a connected peer that is stopped is not dead") {
    const std::string component = GENERATE("sm", "tcp");
    Job job(2);
    job.open(0, {{"btl", component}, {"btl_base_connect_timeout", "1"}});
    const EchoProcess peer(job, 0, component, "1");
    REQUIRE(echo(job, 0) == FERRY_DONE);
    peer.signal(SIGSTOP);
    Endpoint endpoint = job[0].endpoint(1);
    const std::vector<std::byte> filler(60'000);
    while (endpoint.send(2, filler) == FERRY_DONE) {
    }
    CHECK(job[0].wait_until([&] { return endpoint.connect() < 0; }, 3500ms) == FERRY_TIMEOUT);
    peer.signal(SIGCONT);
    CHECK(echo(job, 0) == FERRY_DONE);
    CHECK(endpoint.counters().resumes == 0);
    CHECK(job.close(0) == FERRY_DONE);
}

TEST_CASE("a connected peer that is killed is reported though nothing is sent") {
    const std::string component = GENERATE("sm", "tcp");
    Job job(2);
    job.open(0, {{"btl", component}, {"btl_base_connect_timeout", "1000"}});
    const EchoProcess peer(job, 0, component, "30");
    REQUIRE(echo(job, 0) == FERRY_DONE);
    Status ended = FERRY_DONE;
    job[0].on_end([&](Endpoint, Status status, std::string_view) { ended = status; });
    peer.signal(SIGKILL);
    job[0].wait_until([&] { return ended != FERRY_DONE; }, 60s);
    CHECK(ended == FERRY_PEER_LOST);
    CHECK_THAT(job.log(0),
               Contains("is lost") &&
                   Contains(component == "sm" ? "its process ended" : "Connection refused"));
}

TEST_CASE("a close with messages for a dead peer says so") {
    Job job(2);
    job.open(0, {{"btl", "tcp"}, {"btl_base_connect_timeout", "0.5"}});
    const EchoProcess peer(job, 0, "tcp", "30");
    REQUIRE(echo(job, 0) == FERRY_DONE);
    peer.signal(SIGSTOP);
    const bool undelivered = GENERATE(false, true);
    if (undelivered) REQUIRE(job[0].endpoint(1).send(1, {}) == FERRY_DONE);
    peer.signal(SIGKILL);
    CHECK(job.close(0) == (undelivered ? FERRY_PEER_LOST : FERRY_DONE));
    CHECK(job.log(0).empty() == !undelivered);
}

TEST_CASE("a peer that is abandoned fails what is pending at once and is told so") {
    Job job(2);
    job.open_all({{"btl", GENERATE("sm", "tcp")}});
    const bool is_connected = GENERATE(false, true);
    if (is_connected) REQUIRE(deliver(job, 0, 1) == FERRY_DONE);
    if (!is_connected) job.hold(0, 1);
    std::string why;
    job[0].on_end([&](Endpoint, Status, std::string_view text) { why = text; });
    Endpoint peer = job[0].endpoint(1);
    const std::vector<std::byte> filler(60'000);
    Request request;
    while (peer.send(255, filler, {}, request) == FERRY_DONE) {
    }
    peer.abandon();
    CHECK(job[0].finish(request) == FERRY_PEER_LOST);
    REQUIRE(job.run_until(0, [&] { return !why.empty(); }));
    CHECK(says(why, "peer-abandoned"));
    CHECK(job.log(0).empty());
    if (!is_connected) return;
    REQUIRE(job.run_until([&] { return job[1].endpoint(0).connect() < 0; }));
    CHECK(says(job.log(1), "given-up-by-peer"));
}

TEST_CASE("a get's buffer is left alone once its peer is abandoned") {
    Job job(2);
    job.open_all({{"btl", GENERATE("sm", "tcp")}});
    std::vector memory(64 << 20, std::byte{1});
    std::vector<std::byte> into(memory.size());
    const Region region = job[1].expose(memory);
    Request request;
    REQUIRE(deliver(job, 0, 1) == FERRY_DONE);
    job[0].endpoint(1).get(into, region.key(), 0, request);
    job[0].progress();
    job[0].endpoint(1).abandon();
    const Status status = job[0].finish(request);
    CHECK((status == FERRY_PEER_LOST || status == FERRY_DONE));
    std::ranges::fill(into, std::byte{});
    REQUIRE(job.run_until([&] { return job[1].endpoint(0).connect() < 0; }));
    CHECK(std::ranges::count(into, std::byte{}) == std::ssize(into));
}

TEST_CASE("the end of a peer that only ever connected is announced") {
    Job job(2);
    job.open_all({{"btl", GENERATE("sm", "tcp")}});
    std::vector<Status> ends;
    job[0].on_end([&](Endpoint, Status status, std::string_view) { ends.push_back(status); });
    REQUIRE(job.run_until([&] { return job[1].endpoint(0).connect() == FERRY_DONE; }));
    job.close(1);
    REQUIRE(job.run_until([&] { return !ends.empty(); }));
    CHECK(ends == std::vector{FERRY_CLOSED});
}

}  // namespace ferry::test
