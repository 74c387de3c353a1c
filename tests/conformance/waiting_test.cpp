#include <poll.h>

#include <future>

#include "tests/conformance/fixture.hpp"

namespace ferry::test {
namespace {

bool becomes_readable(Context& context, std::chrono::milliseconds timeout) {
    pollfd readable{ferry_wait_descriptor(context.handle()), POLLIN, 0};
    return poll(&readable, 1, int(timeout.count())) == 1;
}

void arm(Context& context) {
    while (ferry_arm(context.handle()) == FERRY_AGAIN) context.progress();
}

// Delays near the spin before a sleep, and near the tick that starts asynchronous progress.
void dawdle(std::minstd_rand& random) {
    const std::chrono::microseconds pause(random() % 8 == 0 ? random() % 2500 : random() % 400);
    const auto until = std::chrono::steady_clock::now() + pause;
    while (std::chrono::steady_clock::now() < until) {
    }
}

}  // namespace

TEST_CASE("a wait with nothing to do times out") {
    Pair pair(EACH_COMPONENT());
    pair.connect();
    CHECK(pair.sender.wait_until([] { return false; }, 0ms) == FERRY_TIMEOUT);
    CHECK(pair.sender.wait_until([] { return false; }, 20ms) == FERRY_TIMEOUT);
    CHECK(pair.sender.wait(20ms) == FERRY_TIMEOUT);
}

TEST_CASE("the last message of a burst arrives though its sender never calls again") {
    Pair pair(EACH_REMOTE_COMPONENT());
    pair.connect();
    Series series(pair.receiver, [](std::uint64_t) { return 8; });
    for (std::uint64_t total = 10; total <= 100; total += 10) {
        REQUIRE(series.send(pair.to_receiver, total) == FERRY_DONE);
        REQUIRE(pair.job.run_until(1, [&] { return series.received() == total; }));
    }
    CHECK(series.wrong() == 0);
}

TEST_CASE("a first send connects and arrives though its sender never calls again") {
    Pair pair(EACH_REMOTE_COMPONENT());
    Series series(pair.receiver, [](std::uint64_t) { return 0; });
    Request request;
    REQUIRE(pair.to_receiver.send(Series::tag, {}, {}, request) == FERRY_POSTED);
    CHECK(pair.job.run_until(1, [&] { return series.received() == 1; }));
    CHECK_FALSE(request.finished());  // Completions wait for the application.
    pair.sender.progress();
    CHECK(request.status() == FERRY_DONE);
}

TEST_CASE("messages and operations get through after any number of idle polls") {
    Pair pair(EACH_COMPONENT());
    pair.connect();
    Series series(pair.receiver);
    std::vector<std::byte> memory(8);
    const Region region = pair.receiver.expose(memory);
    const auto poll = GENERATE(&Context::progress, &Context::poll);
    const auto poll_both = [&] { (pair.sender.*poll)(), (pair.receiver.*poll)(); };
    for (std::uint64_t idle_polls = 0; idle_polls < 300; idle_polls += 7) {
        Request request;
        std::uint64_t before = 0;
        for (std::uint64_t i = 0; i < idle_polls; ++i) poll_both();
        REQUIRE(series.send(pair.to_receiver, series.sent() + 1) == FERRY_DONE);
        REQUIRE(eventually([&] { return poll_both(), series.received() == series.sent(); }));
        for (std::uint64_t i = 0; i < idle_polls; ++i) poll_both();
        pair.to_receiver.atomic({FERRY_ADD, 8, 1, 0}, &before, region.key(), 0, request);
        REQUIRE(eventually([&] { return poll_both(), request.finished(); }));
        REQUIRE(before == idle_polls / 7);
    }
    CHECK(series.wrong() == 0);
}

TEST_CASE("a message to oneself is delivered by the next poll after any number of idle polls") {
    Pair pair("self");
    Series series(pair.receiver);
    for (std::uint64_t idle_polls = 0; idle_polls < 300; ++idle_polls) {
        for (std::uint64_t i = 0; i < idle_polls; ++i) pair.sender.progress();
        REQUIRE(series.send(pair.to_receiver, idle_polls + 1) == FERRY_DONE);
        pair.sender.progress();
        REQUIRE(series.received() == idle_polls + 1);
    }
}

TEST_CASE("no wake-up is lost whenever the message comes") {
    Pair pair(EACH_REMOTE_COMPONENT());
    const bool own_loop = GENERATE(false, true);
    Series there(pair.receiver);
    Series back(pair.sender);
    const auto play = [own_loop](Context& context, Endpoint peer, Series& out, Series& in) {
        std::minstd_rand random(context.rank() + 1);
        for (std::uint64_t round = 1; round <= 600; ++round) {
            const auto has = [&](std::uint64_t count) { return in.received() >= count; };
            const std::uint64_t wanted = round - 1 + context.rank();
            while (own_loop && !has(wanted)) {
                if (ferry_arm(context.handle()) == FERRY_DONE && !becomes_readable(context, 60s))
                    return false;
                context.progress();
            }
            if (context.wait_until([&] { return has(wanted); }, 60s) != FERRY_DONE) return false;
            dawdle(random);
            context.wait_until([&] { return out.send(peer, round) != FERRY_AGAIN; });
        }
        return true;
    };
    auto other = std::async(std::launch::async,
                            [&] { return play(pair.receiver, pair.to_sender, back, there); });
    CHECK(play(pair.sender, pair.to_receiver, there, back));
    CHECK(other.get());
    CHECK(there.wrong() + back.wrong() == 0);
}

TEST_CASE("the wait descriptor is quiet until there is work and stays readable until it is done") {
    Pair pair(EACH_REMOTE_COMPONENT());
    pair.connect();
    Series series(pair.receiver);
    REQUIRE(eventually([&] {  // Acks for the first message may still be on their way.
        pair.receiver.progress();
        arm(pair.receiver);
        return !becomes_readable(pair.receiver, 30ms);
    }));
    REQUIRE(series.send(pair.to_receiver, 1) == FERRY_DONE);
    REQUIRE(eventually([&] { return becomes_readable(pair.receiver, 0ms); }));
    // Over a socket, that is once the progress thread has taken the bytes in.
    REQUIRE(eventually([&] { return ferry_arm(pair.receiver.handle()) == FERRY_AGAIN; }));
    CHECK(becomes_readable(pair.receiver, 60s));
    CHECK(pair.receiver.progress() == 1);
    CHECK(series.received() == 1);
}

TEST_CASE("a sender that sleeps for room is woken") {
    Pair pair(EACH_REMOTE_COMPONENT());
    pair.connect();
    Series series(pair.receiver, [](std::uint64_t) { return 50'000; });
    auto sent = std::async(std::launch::async, [&] {
        while (series.send(pair.to_receiver, 1000) == FERRY_AGAIN) {
            if (pair.sender.wait(60s) != FERRY_DONE) return false;
        }
        return true;
    });
    std::minstd_rand random(1);
    CHECK(pair.job.run_until(1, [&] {
        dawdle(random);
        return series.received() == 1000;
    }));
    CHECK(sent.get());
    CHECK(series.wrong() == 0);
}

}  // namespace ferry::test
