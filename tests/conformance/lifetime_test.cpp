#include <unistd.h>

#include <filesystem>
#include <future>

#include "tests/conformance/fixture.hpp"

namespace ferry::test {
namespace {

std::ptrdiff_t entries_in(const char* folder) {
    return std::distance(std::filesystem::directory_iterator(folder), {});
}

}  // namespace

TEST_CASE("opening looks nobody up") {
    Pair pair(EACH_REMOTE_COMPONENT());
    pair.sender.wait(20ms);
    CHECK(pair.job.lookups(0, 1) + pair.job.lookups(1, 0) == 0);
    CHECK(pair.to_receiver.counters().component == std::string());
    pair.connect();
    CHECK(pair.job.lookups(0, 1) == 1);
}

TEST_CASE("what is sent just before a close reaches a receiver that was away") {
    Pair pair(EACH_REMOTE_COMPONENT());
    Series series(pair.receiver);
    std::vector<Status> ends;
    pair.receiver.on_end([&](Endpoint, Status status, std::string_view why) {
        CHECK(series.received() == 20);
        CHECK(why.empty());
        ends.push_back(status);
    });
    REQUIRE(pair.job.run_until(0, [&] { return series.send(pair.to_receiver, 20) == FERRY_DONE; }));
    REQUIRE(pair.job.close(0) == FERRY_DONE);

    REQUIRE(pair.job.run_until([&] { return !ends.empty(); }));
    CHECK(series.wrong() == 0);
    CHECK(pair.to_sender.send(0, {}) == FERRY_CLOSED);
    CHECK(pair.job.close(1) == FERRY_DONE);
    CHECK(ends == std::vector{FERRY_CLOSED});
    CHECK(pair.job.log(0) + pair.job.log(1) == "");
}

TEST_CASE("a close waits for 64 MiB of queued sends") {
    Pair pair(EACH_REMOTE_COMPONENT());
    constexpr std::size_t total = 1024;
    const auto message = pattern(65536, 1);
    std::size_t right = 0;
    pair.receiver.on_message(1, [&](Endpoint, Bytes bytes) {
        right += std::memcmp(bytes.data(), message.data(), message.size()) == 0 ? 1 : 0;
    });
    std::vector<Request> requests(total);
    for (Request& request : requests) pair.to_receiver.send(1, message, {}, request);
    auto closed = std::async(std::launch::async, [&] { return pair.sender.close(); });

    REQUIRE(eventually([&] { return requests.front().finished(); }));
    CHECK_FALSE(requests.back().finished());
    REQUIRE(pair.job.run_until(1, [&] { return right == total; }));
    CHECK(closed.get() == FERRY_DONE);
    CHECK(requests.back().status() == FERRY_DONE);
    CHECK(pair.job.log(0) + pair.job.log(1) == "");
}

TEST_CASE("two ranks that close at once with full queues both finish quietly") {
    const std::string component = EACH_REMOTE_COMPONENT();
    const auto message = pattern(65536, 1);
    for (std::size_t queued = 0; queued < 40; ++queued) {
        Pair pair(component);
        pair.connect();
        std::vector<Request> requests(2 * queued);
        for (std::size_t i = 0; i < requests.size(); ++i) {
            (i % 2 == 0 ? pair.to_receiver : pair.to_sender).send(255, message, {}, requests[i]);
        }
        auto other = std::async(std::launch::async, [&] { return pair.receiver.close(); });
        CHECK(pair.sender.close() == FERRY_DONE);
        CHECK(other.get() == FERRY_DONE);
        for (const Request& request : requests) REQUIRE(request.finished());
        CHECK(pair.job.log(0) + pair.job.log(1) == "");
    }
}

TEST_CASE("sends to a peer that has closed fail quietly") {
    Pair pair(EACH_REMOTE_COMPONENT());
    pair.connect();
    REQUIRE(pair.job.close(1) == FERRY_DONE);
    const auto message = pattern(65536, 1);
    std::vector<Request> requests(64);
    for (Request& request : requests) pair.to_receiver.send(1, message, {}, request);
    // The last may be refused at once, while earlier ones still await their completions.
    for (const Request& request : requests) pair.sender.finish(request);
    CHECK(requests.back().status() == FERRY_CLOSED);
    CHECK(pair.job.log(0).empty());
}

TEST_CASE("a closed context leaves no descriptor behind") {
    const std::string component = EACH_COMPONENT();
    const auto before = entries_in("/proc/self/fd");
    {
        Pair pair(component);
        pair.connect();
        CHECK(entries_in("/proc/self/fd") > before);
    }
    CHECK(entries_in("/proc/self/fd") == before);
}

TEST_CASE("the child of a fork holds no socket and does the parent no harm") {
    const auto count_ferrys = [] {
        int count = 0;
        for (int descriptor = 3; descriptor < 256; ++descriptor) {
            std::array<char, 64> path{};
            std::array<char, 64> target{};
            std::snprintf(path.data(), path.size(), "/proc/self/fd/%d", descriptor);
            if (readlink(path.data(), target.data(), target.size() - 1) < 0) continue;
            for (const char* kind : {"socket", "eventfd", "memfd"}) {
                count += std::strstr(target.data(), kind) != nullptr ? 1 : 0;
            }
        }
        return count;
    };
    const int before = count_ferrys();
    Pair pair(EACH_COMPONENT());
    pair.connect();
    REQUIRE(count_ferrys() > before);

    CHECK(in_child([&] { return pair.sender.close() == FERRY_DONE && count_ferrys() == before; }));
    pair.connect();
}

}  // namespace ferry::test
