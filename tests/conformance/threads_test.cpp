#include <filesystem>
#include <fstream>
#include <future>

#include "tests/conformance/fixture.hpp"

namespace ferry::test {
namespace {

// How often the progress threads and the waiter have gone to sleep, or -1 if one is running.
long others_wakeups() {
    long total = 0;
    for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
        std::string name;
        std::ifstream(task.path() / "comm") >> name;
        if (name != "ferry-progress" && name != "waiter") continue;
        std::ifstream status(task.path() / "status");
        for (std::string word; status >> word;) {
            if (word == "State:" && status >> word && word == "R") return -1;
            if (long count = 0; word == "voluntary_ctxt_switches:" && status >> count)
                total += count;
        }
    }
    return total;
}

}  // namespace

TEST_CASE("eight threads send and receive and poll and wait on one context") {
    constexpr std::uint32_t threads = 8;
    constexpr std::uint64_t each = 300;
    Pair pair(EACH_COMPONENT(), {}, {.thread_safe = true});
    std::vector<std::byte> target(threads * 100'000 + 8);
    const Region counter = pair.receiver.expose(target);

    struct Header {
        std::uint64_t thread, number;
    };
    std::array<std::atomic<std::uint64_t>, threads> echoed{};
    std::array<std::uint64_t, threads> arrived{};
    std::atomic<int> wrong = 0;
    std::vector<std::pair<Request, Header>> echoes(threads * each);
    pair.receiver.on_message(1, [&](Endpoint source, Bytes bytes) {
        Header header{};
        std::memcpy(&header, bytes.data(), sizeof header);
        if (header.number != arrived.at(header.thread)++ ||
            !matches(bytes.subspan(sizeof header), mixed_size(header.number, 50'000),
                     header.number))
            ++wrong;
        auto& [request, kept] = echoes.at(header.thread * each + header.number);
        source.send(2, bytes_of(kept = header), {}, request);
    });
    pair.sender.on_message(2, [&](Endpoint, Bytes bytes) { ++echoed.at(std::size_t(bytes[0])); });

    const auto work = [&](std::uint64_t thread) {
        const auto payload = pattern(100'000, thread);
        for (std::uint64_t number = 0; number < each; ++number) {
            pair.sender.send(pair.to_receiver, 1, bytes_of(Header{thread, number}),
                             pattern(mixed_size(number, 50'000), number));
            Request request;
            if (number % 20 == 0) {
                const Region brief = pair.receiver.expose(
                    std::span(target).subspan(8 + thread * payload.size(), payload.size()));
                pair.to_receiver.put(payload, brief.key(), 0, request);
                if (pair.sender.finish(request) != FERRY_DONE) ++wrong;
            }
            pair.to_receiver.atomic({FERRY_ADD, 8, 1, 0}, nullptr, counter.key(), 0, request);
            const auto answered = [&] { return echoed[thread] > number && request.finished(); };
            while (thread % 2 == 0 && !answered())
                (number % 2 == 0 ? pair.sender : pair.receiver).progress(), pair.sender.progress();
            if (pair.sender.wait_until(answered, 90s) != FERRY_DONE) ++wrong;
        }
    };
    std::vector<std::future<void>> workers;
    for (std::uint32_t thread = 0; thread < threads; ++thread)
        workers.push_back(std::async(std::launch::async, work, thread));
    const auto all_echoed = [&] {
        return std::ranges::all_of(echoed, [](const auto& count) { return count == each; });
    };
    CHECK(pair.job.run_until(pair.receiver.rank(), all_echoed));
    for (auto& worker : workers) worker.get();
    REQUIRE(pair.job.run_until([&] {
        return std::ranges::all_of(echoes, [](const auto& echo) { return echo.first.finished(); });
    }));

    CHECK(wrong == 0);
    CHECK(std::ranges::equal(Bytes(target).first(8), bytes_of(threads * each)));
    for (std::size_t thread = 0; thread < threads; ++thread) {
        CHECK(matches(Bytes(target).subspan(8 + thread * 100'000, 100'000), 100'000, thread));
    }
}

TEST_CASE("a host's loop and a waiting thread do not take each other's wake-ups") {
    Pair pair(EACH_REMOTE_COMPONENT(), {}, {.thread_safe = true});
    pair.connect();
    Series series(pair.receiver);
    for (std::uint64_t round = 1; round <= 100; ++round) {
        auto waiter = std::async(std::launch::async, [&] {
            return pair.receiver.wait_until([&] { return series.received() == round; }, 60s);
        });
        waiter.wait_for(std::chrono::microseconds(round * 20));
        REQUIRE(series.send(pair.to_receiver, round) == FERRY_DONE);
        pair.sender.progress();
        while (series.received() < round) pair.receiver.progress();
        ferry_arm(pair.receiver.handle());
        const auto start = std::chrono::steady_clock::now();
        REQUIRE(waiter.get() == FERRY_DONE);
        REQUIRE(std::chrono::steady_clock::now() - start < 59s);  // It was woken, not timed out.
    }
}

TEST_CASE("handlers and completions run in the background only when asked to") {
    const bool background = GENERATE(true, false);
    Pair pair(EACH_COMPONENT(), {{"btl_base_background_handlers", background ? "1" : "0"}});
    Series series(pair.sender);
    std::atomic<std::uint64_t> echoed = 0;
    std::vector<std::pair<Request, std::vector<std::byte>>> echoes(50);
    pair.receiver.on_message(1, [&](Endpoint source, Bytes bytes) {
        auto& [request, copy] = echoes.at(echoed++);
        copy.assign(bytes.begin(), bytes.end());
        source.send(Series::tag, copy, {}, request);
    });
    pair.sender.progress();
    pair.receiver.progress();

    std::vector<std::pair<Request, std::vector<std::byte>>> sends(echoes.size());
    for (std::size_t i = 0; i < sends.size(); ++i) {
        pair.to_receiver.send(1, sends[i].second = pattern(mixed_size(i), i), {}, sends[i].first);
    }
    const auto all_done = [&] {
        return series.received() == sends.size() && sends.back().first.finished() &&
               echoes.back().first.finished();
    };
    if (background) {
        CHECK(eventually(all_done));
    } else {
        REQUIRE(
            eventually([&] { return pair.to_receiver.counters().messages_sent == sends.size(); }));
        std::this_thread::sleep_for(20ms);
        CHECK(echoed == 0);
        CHECK(pair.job.run_until(all_done));
    }
    CHECK(series.wrong() == 0);
    pair.receiver.close();
}

TEST_CASE("a rank that waits and its idle peer both sleep") {
    Pair pair(EACH_COMPONENT(), {}, {.thread_safe = true});
    pair.connect();
    Series series(pair.receiver);
    auto waiter = std::async(std::launch::async, [&] {
        pthread_setname_np(pthread_self(), "waiter");
        return pair.receiver.wait_until([&] { return series.received() == 1; }, 100s);
    });
    CHECK(eventually([] {
        const long before = others_wakeups();
        std::this_thread::sleep_for(300ms);
        return before > 0 && others_wakeups() == before;
    }));
    REQUIRE(series.send(pair.to_receiver, 1) == FERRY_DONE);
    CHECK(waiter.get() == FERRY_DONE);
}

}  // namespace ferry::test
