#include <deque>

#include <thread>

#include "tests/conformance/fixture.hpp"
#include "tests/support/says.hpp"

namespace ferry::test {

TEST_CASE("every size up to the limit arrives whole and aligned and from its sender") {
    Pair pair(EACH_COMPONENT());
    std::vector<std::size_t> sizes(300);
    std::iota(sizes.begin(), sizes.end(), 0);
    sizes.insert(sizes.end(), {4095, 4096, 4097, 65535, 65536, max_message - 1, max_message});

    std::size_t received = 0;
    pair.receiver.on_message(3, [&](Endpoint source, Bytes bytes) {
        CHECK(source == pair.to_sender);
        CHECK(reinterpret_cast<std::uintptr_t>(bytes.data()) % 8 == 0);
        CHECK(matches(bytes, sizes[received], received));
        ++received;
    });
    for (std::size_t i = 0; i < sizes.size(); ++i) {
        const auto message = pattern(sizes[i], i);
        const std::size_t header = std::min(i % 20, sizes[i]);
        REQUIRE(pair.sender.send(pair.to_receiver, 3, Bytes(message).first(header),
                                 Bytes(message).subspan(header)) == FERRY_DONE);
        REQUIRE(pair.job.run_until([&] { return received == i + 1; }));
    }
    const std::size_t total = std::accumulate(sizes.begin(), sizes.end(), std::size_t{0});
    CHECK(pair.to_receiver.counters().messages_sent == sizes.size());
    CHECK(pair.to_receiver.counters().bytes_sent == total);
    CHECK(pair.to_sender.counters().messages_received == sizes.size());
    CHECK(pair.to_sender.counters().bytes_received == total);
    CHECK(pair.job.log(0).empty());
}

TEST_CASE("a message past the limit is refused at once") {
    Pair pair(EACH_COMPONENT());
    const auto largest = pattern(max_message, 0);
    CHECK(pair.to_receiver.send(0, largest, bytes_of('x')) == FERRY_TOO_LARGE);
    CHECK(pair.to_receiver.send_packed(0, max_message + 1, [](auto) { return 0U; }) ==
          FERRY_TOO_LARGE);
    CHECK(ferry_send(pair.to_receiver.handle(), 0, "", 2, "", SIZE_MAX, nullptr) ==
          FERRY_TOO_LARGE);
}

TEST_CASE("mixed sizes in both directions at once arrive once and in order") {
    Pair pair(EACH_REMOTE_COMPONENT());
    Series there(pair.receiver);
    Series back(pair.sender);
    constexpr std::uint64_t total = 20'000;
    std::minstd_rand random(1);
    REQUIRE(pair.job.run_until([&] {
        there.send(pair.to_receiver, std::min(total, there.sent() + random() % 5));
        back.send(pair.to_sender, std::min(total, back.sent() + random() % 5));
        return there.received() >= total && back.received() >= total;
    }));
    CHECK(there.wrong() + back.wrong() == 0);
    CHECK(there.received() + back.received() == 2 * total);
}

TEST_CASE("bursts of small messages of every split arrive whole and nothing else arrives") {
    Pair pair(EACH_COMPONENT());
    pair.connect();
    const auto size_of = [](std::uint64_t number) { return std::size_t(number * 7 % 61); };
    Series series(pair.receiver, size_of);
    std::minstd_rand random(1);
    std::uint64_t sent = 0;
    while (sent < 20'000) {
        // Now and then, enough to fill a ring.
        for (std::size_t left = random() % 16 == 0 ? 3000 : random() % 9; left > 0; --left) {
            const auto message = pattern(size_of(sent), sent);
            const std::size_t header = random() % (message.size() + 1);
            if (pair.to_receiver.send(Series::tag, Bytes(message).first(header),
                                      Bytes(message).subspan(header)) != FERRY_DONE)
                break;
            ++sent;
        }
        REQUIRE(pair.job.run_until([&] { return series.received() >= sent; }));
    }
    CHECK(series.received() == sent);
    CHECK(series.wrong() == 0);
}

TEST_CASE("a backlog is cleared in few polls by a receiver that answers and works in between") {
    Pair pair("sm");
    pair.connect();
    int handled = 0;
    pair.sender.on_message(1, [](Endpoint /*source*/, Bytes /*bytes*/) {});
    pair.receiver.on_message(
        1, [&](Endpoint source, Bytes /*bytes*/) { source.send(1, {}), ++handled; });
    for (int i = 0; i < 3; ++i) pair.receiver.progress();
    for (int i = 0; i < 100; ++i) {
        REQUIRE(pair.to_receiver.send(1, {}) == FERRY_DONE);
        pair.sender.progress();
    }
    const auto work = GENERATE(0ms, 5ms);  // 5 ms is enough to start asynchronous progress.
    int fruitful_polls = 0;
    REQUIRE(eventually([&] {
        std::this_thread::sleep_for(work);
        fruitful_polls += pair.receiver.progress() > 0 ? 1 : 0;
        return handled == 100;
    }));
    CHECK(fruitful_polls <= 4);
}

TEST_CASE("the eager limit leaves room for a header") {
    Pair pair(EACH_COMPONENT());
    CHECK(pair.sender.eager_limit() >= 4096);
    CHECK(pair.sender.eager_limit() + 1024 <= max_message);
}

TEST_CASE("order holds over many laps of a ring") {
    Pair pair(EACH_COMPONENT());
    Series series(pair.receiver, [](std::uint64_t number) { return number % 41; });
    constexpr std::uint64_t total = 140'000;
    REQUIRE(pair.job.run_until([&] {
        series.send(pair.to_receiver, total);
        return series.received() == total;
    }));
    CHECK(series.wrong() == 0);
}

TEST_CASE("each tag reaches its own handler") {
    Pair pair(EACH_COMPONENT());
    std::vector<int> seen;
    for (const int tag : {0, 1, 254}) {
        pair.receiver.on_message(Tag(tag), [&seen, tag](Endpoint, Bytes) { seen.push_back(tag); });
    }
    for (const int tag : {254, 0, 9, 9, 1}) pair.sender.send(pair.to_receiver, Tag(tag), {});
    REQUIRE(pair.job.run_until([&] { return seen.size() == 3; }));
    CHECK(seen == std::vector{254, 0, 1});
    CHECK(eventually([&] { return Contains("tag 9").match(pair.job.log(pair.receiver.rank())); }));
    CHECK(says(pair.job.log(pair.receiver.rank()), "no-handler"));
}

TEST_CASE("a packed message may be shorter than the room that it asked for") {
    Pair pair(EACH_COMPONENT());
    pair.connect();
    const std::vector<std::pair<std::size_t, std::size_t>> sizes{
        {8, 8}, {24, 3}, {50, 0}, {5000, 4}, {max_message, 100}, {max_message, max_message},
        {9, 9}};
    Series series(pair.receiver, [&](std::uint64_t number) { return sizes[number].second; });
    for (std::size_t i = 0; i < sizes.size(); ++i) {
        const Status status =
            pair.to_receiver.send_packed(Series::tag, sizes[i].first, [&](auto room) {
                CHECK(room.size() == sizes[i].first);
                const auto message = pattern(sizes[i].second, i);
                std::copy(message.begin(), message.end(), room.begin());
                return message.size();
            });
        REQUIRE(status == FERRY_DONE);
    }
    REQUIRE(pair.job.run_until([&] { return series.received() == sizes.size(); }));
    CHECK(series.wrong() == 0);
}

TEST_CASE("a flood of a receiver that is not listening is told to try again") {
    Pair pair(EACH_COMPONENT());
    pair.connect();
    const std::size_t size = GENERATE(0U, 1000U, 65536U);
    Series series(pair.receiver, [size](std::uint64_t) { return size; });
    REQUIRE(series.send(pair.to_receiver, 1'000'000) == FERRY_AGAIN);
    if (!pair.is_loopback()) {
        pair.sender.wait_until(
            [&] { return series.send(pair.to_receiver, 1'000'000) != FERRY_AGAIN; }, 50ms);
    }
    CHECK(series.sent() * (size + 8) <= std::size_t{1} << 20);

    const std::uint64_t total = series.sent() + 100;
    REQUIRE(pair.job.run_until([&] {
        series.send(pair.to_receiver, total);
        return series.received() == total;
    }));
    CHECK(series.wrong() == 0);
}

TEST_CASE("sends with a request queue in order and each completes once") {
    Pair pair(EACH_COMPONENT());
    constexpr std::size_t total = 400;
    const auto size_of = [](std::uint64_t number) { return number % 2 == 0 ? 30'000 : number; };
    Series series(pair.receiver, size_of);
    std::vector<std::vector<std::byte>> messages;
    std::vector<int> finishes(total);
    std::vector<ferry_request> requests(total);
    std::size_t posted = 0;
    for (std::size_t i = 0; i < total; ++i) {
        const auto& message = messages.emplace_back(pattern(size_of(i), i));
        requests[i].user = &finishes[i];
        requests[i].completion = [](ferry_request* request, Status status) {
            *static_cast<int*>(request->user) += status == FERRY_DONE ? 1 : 100;
        };
        const Status status = ferry_send(pair.to_receiver.handle(), Series::tag, nullptr, 0,
                                         message.data(), message.size(), &requests[i]);
        REQUIRE((status == FERRY_DONE || status == FERRY_POSTED));
        status == FERRY_DONE ? void(++finishes[i]) : void(++posted);
    }
    CHECK(posted > 0);
    CHECK(pair.to_receiver.send(Series::tag, {}) == FERRY_AGAIN);  // It may not overtake them.
    REQUIRE(pair.job.run_until([&] { return series.received() == total && finishes.back() > 0; }));
    CHECK(series.wrong() == 0);
    CHECK(finishes == std::vector<int>(total, 1));
}

TEST_CASE("a handler may send and its message stays intact meanwhile") {
    Pair pair(EACH_COMPONENT());
    std::deque<std::pair<Request, std::vector<std::byte>>> echoes;
    std::uint64_t echoed = 0;
    pair.receiver.on_message(1, [&](Endpoint source, Bytes bytes) {
        auto& [request, copy] = echoes.emplace_back();
        copy.assign(bytes.begin(), bytes.end());
        CHECK(source.send(Series::tag, copy, {}, request) >= 0);
        CHECK(matches(bytes, mixed_size(echoed), echoed));
        ++echoed;
    });
    Series series(pair.sender);
    std::uint64_t sent = 0;
    REQUIRE(pair.job.run_until([&] {
        while (sent < 2000 &&
               pair.to_receiver.send(1, pattern(mixed_size(sent), sent)) == FERRY_DONE)
            ++sent;
        return series.received() == 2000 && echoes.back().first.finished();
    }));
    CHECK(series.wrong() == 0);
}

TEST_CASE("a handler may not wait or close") {
    Pair pair(EACH_COMPONENT());
    bool ran = false;
    pair.receiver.on_message(1, [&](Endpoint, Bytes) {
        CHECK(pair.receiver.progress() == 0);
        CHECK(pair.receiver.wait() == FERRY_INVALID);
        CHECK(ferry_close(pair.receiver.handle()) == FERRY_INVALID);
        ran = true;
    });
    pair.sender.send(pair.to_receiver, 1, {});
    CHECK(pair.job.run_until([&] { return ran; }));
}

TEST_CASE("ranks that all send first lose nothing") {
    const std::string component = EACH_REMOTE_COMPONENT();
    constexpr std::uint32_t ranks = 12;
    constexpr std::uint64_t each = 50;
    Job job(ranks);
    job.open_all({{"btl", component + ",self"}});
    std::vector<std::uint64_t> sent(std::size_t{ranks} * ranks);
    std::vector<std::uint64_t> received(sent.size());
    for (std::uint32_t rank = 0; rank < ranks; ++rank) {
        job[rank].on_message(1, [&, rank](Endpoint source, Bytes bytes) {
            std::uint64_t& number = received[source.rank() * ranks + rank];
            CHECK(matches(bytes, 40, number++));
        });
    }
    REQUIRE(job.run_until([&] {
        for (std::uint32_t i = 0; i < sent.size(); ++i) {
            if (sent[i] == each) continue;
            if (job[i / ranks].endpoint(i % ranks).send(1, pattern(40, sent[i])) == FERRY_DONE)
                ++sent[i];
        }
        return received == std::vector(sent.size(), each);
    }));
    for (std::uint32_t rank = 0; rank < ranks; ++rank) CHECK(job.close(rank) == FERRY_DONE);
    for (std::uint32_t rank = 0; rank < ranks; ++rank) CHECK(job.log(rank).empty());
}

}  // namespace ferry::test
