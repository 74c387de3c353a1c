#include <sys/time.h>

#include <csignal>
#include <thread>

#include "tests/conformance/fixture.hpp"

namespace ferry::test {
namespace {

constexpr std::size_t mebibyte = std::size_t{1} << 20;
constexpr std::byte blank{0xee};

// A region of the receiver's, of either kind, and the sender's operations on it. Only the sender
// polls while it waits, so the receiver's progress thread serves them.
struct Window : Pair {
    Window(const std::string& name, std::size_t size, bool allocated = GENERATE(false, true))
        : Pair(name),
          own(allocated ? 0 : size),
          region(allocated ? receiver.allocate(size) : receiver.expose(own)),
          key(region.key()) {
        clear();
    }

    // A call into the receiver is what orders its progress thread's work with the test's.
    std::span<std::byte> memory() {
        receiver.progress();
        return region.bytes();
    }
    void write(Bytes bytes) {
        std::memcpy(memory().data(), bytes.data(), bytes.size());
        receiver.progress();
    }
    void clear() { write(std::vector(region.bytes().size(), blank)); }
    bool is_blank(std::size_t from, std::size_t to) {
        return std::memcmp(memory().data() + from, std::vector(to - from + 1, blank).data(),
                           to - from) == 0;
    }

    Status finish() {
        REQUIRE(sender.wait_until([&] { return request.finished(); }, 90s) == FERRY_DONE);
        return request.status();
    }
    Status put(Bytes from, std::uint64_t offset) {
        return to_receiver.put(from, key, offset, request), finish();
    }
    Status get(std::span<std::byte> into, std::uint64_t offset) {
        return to_receiver.get(into, key, offset, request), finish();
    }
    Status atomic(const Update& update, void* before, std::uint64_t offset) {
        return to_receiver.atomic(update, before, key, offset, request), finish();
    }

    std::vector<std::byte> own;
    Region region;
    Key key;
    Request request;
};

}  // namespace

TEST_CASE("puts and gets of any length and alignment move just their bytes") {
    Window window(EACH_COMPONENT(), 9 * mebibyte);
    std::mt19937 random(1);
    std::vector<std::size_t> sizes{0,
                                   1,
                                   7,
                                   8,
                                   9,
                                   16383,
                                   16384,
                                   16385,
                                   32768,
                                   32769,
                                   65536,
                                   mebibyte,
                                   mebibyte + 1,
                                   4 * mebibyte + 3,
                                   8 * mebibyte + 70'000};
    while (sizes.size() < 40) sizes.push_back(random() % (std::size_t{1} << random() % 20));
    for (const std::size_t size : sizes) {
        const std::size_t offset = 1 + random() % 5000;
        const std::size_t skew = random() % 8;
        CAPTURE(size, offset, skew);
        const auto from = pattern(skew + size, size);
        REQUIRE(window.put(Bytes(from).subspan(skew), offset) == FERRY_DONE);
        REQUIRE((size == 0 || std::memcmp(&window.memory()[offset], &from[skew], size) == 0));
        REQUIRE(
            (window.is_blank(0, offset) && window.is_blank(offset + size, offset + size + 100)));

        std::vector<std::byte> into(skew + size + 1, blank);
        std::copy_n(from.begin(), skew, into.begin());
        REQUIRE(window.get(std::span(into).subspan(skew, size), offset) == FERRY_DONE);
        REQUIRE(matches(Bytes(into).first(skew + size), skew + size, size));
        REQUIRE(into.back() == blank);
        window.write(std::vector(offset + size, blank));
    }
    CHECK(window.to_receiver.counters().operations == 2 * sizes.size());
}

TEST_CASE("every atomic gives the right result at both widths") {
    Window window(EACH_COMPONENT(), 24);
    struct Row {
        ferry_atomic_op op;
        std::int64_t value, operand, compare, result;
    };
    const std::vector<Row> rows{
        {FERRY_ADD, 5, -7, 0, -2},          {FERRY_ADD, -1, 1, 0, 0},
        {FERRY_AND, 12, 10, 0, 8},          {FERRY_OR, 12, 10, 0, 14},
        {FERRY_XOR, 12, -1, 0, -13},        {FERRY_LOGICAL_AND, 4, 2, 0, 1},
        {FERRY_LOGICAL_AND, 4, 0, 0, 0},    {FERRY_LOGICAL_OR, 0, 2, 0, 1},
        {FERRY_LOGICAL_OR, 0, 0, 0, 0},     {FERRY_LOGICAL_XOR, 4, 2, 0, 0},
        {FERRY_LOGICAL_XOR, 0, 2, 0, 1},    {FERRY_SWAP, -3, 9, 0, 9},
        {FERRY_MIN, 3, -4, 0, -4},          {FERRY_MIN, -4, 3, 0, -4},
        {FERRY_MAX, -4, 3, 0, 3},           {FERRY_MAX, 3, -4, 0, 3},
        {FERRY_COMPARE_SWAP, -5, 6, -5, 6}, {FERRY_COMPARE_SWAP, 5, 6, 4, 5}};
    for (const std::uint32_t width : {4U, 8U}) {
        for (const bool fetching : {true, false}) {
            for (const Row& row : rows) {
                CAPTURE(width, fetching, row.op, row.value, row.operand);
                const auto placed = [&](std::int64_t value) {
                    std::vector<std::byte> bytes(24, blank);
                    std::memcpy(&bytes[8], &value, width);
                    return bytes;
                };
                window.write(placed(row.value));
                std::vector<std::byte> before(24, blank);
                const Update update{row.op, width, std::uint64_t(row.operand),
                                    std::uint64_t(row.compare)};
                REQUIRE(window.atomic(update, fetching ? &before[8] : nullptr, 8) == FERRY_DONE);
                REQUIRE(std::ranges::equal(window.memory(), placed(row.result)));
                if (fetching) REQUIRE(before == placed(row.value));
            }
        }
    }
}

TEST_CASE("a refused operation has a clear status and touches nothing and both ranks carry on") {
    constexpr std::size_t size = 6 * mebibyte;
    Window window(EACH_COMPONENT(), size);
    const auto from = pattern(size, 1);
    std::vector<std::byte> into(size, blank);
    const auto expect_all = [&](Status status, std::uint64_t offset) {
        CAPTURE(offset);
        CHECK(window.put(from, offset) == status);
        CHECK(window.get(into, offset) == status);
        CHECK(window.atomic({FERRY_SWAP, 8, 1, 0}, into.data(), offset + size - 8) == status);
        CHECK(std::ranges::count(into, blank) == size);
    };
    REQUIRE(window.get({}, size) == FERRY_DONE);
    expect_all(FERRY_OUT_OF_RANGE, 8);  // Only the last of its chunks would be outside.
    expect_all(FERRY_OUT_OF_RANGE, size);
    CHECK(window.put(Bytes(from).first(16), UINT64_MAX - 7) == FERRY_OUT_OF_RANGE);
    CHECK(window.atomic({FERRY_ADD, 8, 1, 0}, nullptr, 4) == FERRY_MISALIGNED);
    CHECK(window.atomic({FERRY_ADD, 2, 1, 0}, nullptr, 0) == FERRY_INVALID);
    CHECK(ferry_put(window.to_receiver.handle(), "x", 1, &window.key, 0, nullptr) == FERRY_INVALID);
    for (const std::size_t word : {0U, 1U, 2U}) {
        window.key.opaque[word] ^= 0x100;
        expect_all(FERRY_BAD_KEY, 0);
        window.key.opaque[word] ^= 0x100;
    }
    CHECK(window.is_blank(0, size));

    // The released region's place in the table goes to a new one, which the old key does not open.
    window.region.release();
    window.own.assign(size, blank);
    window.region = window.receiver.expose(window.own);
    expect_all(FERRY_BAD_KEY, 0);
    CHECK(window.is_blank(0, size));
    window.key = window.region.key();
    CHECK(window.put(from, 0) == FERRY_DONE);
    CHECK(window.job.log(0).empty());
}

TEST_CASE("a region allows only the access that it was given") {
    Window window(EACH_COMPONENT(), 8, false);
    const unsigned access = GENERATE(as<unsigned>(), FERRY_READ, FERRY_WRITE);
    const Region limited = window.receiver.expose(window.own, access);
    window.key = limited.key();
    std::array<std::byte, 8> word{};
    CHECK(window.get(word, 0) == (access == FERRY_READ ? FERRY_DONE : FERRY_DENIED));
    CHECK(window.put(word, 0) == (access == FERRY_WRITE ? FERRY_DONE : FERRY_DENIED));
    CHECK(window.atomic({FERRY_ADD, 8, 1, 0}, nullptr, 0) == FERRY_DENIED);
}

TEST_CASE("a number names one region at a time, and only while that lasts") {
    Window window(EACH_COMPONENT(), mebibyte);
    const auto from = pattern(mebibyte, 1);
    window.key = numbered_key(UINT64_MAX);
    CHECK(window.put(from, 0) == FERRY_BAD_KEY);
    REQUIRE(window.region.set_number(UINT64_MAX) == FERRY_DONE);
    CHECK(window.region.set_number(0) == FERRY_INVALID);
    CHECK(window.put(from, 0) == FERRY_DONE);
    CHECK(window.put(from, 1) == FERRY_OUT_OF_RANGE);
    CHECK(matches(window.memory(), mebibyte, 1));

    std::uint64_t word = 41;
    Region next = window.receiver.expose(std::as_writable_bytes(std::span(&word, 1)));
    CHECK(next.set_number(UINT64_MAX) == FERRY_INVALID);
    window.region.release();
    CHECK(window.put(Bytes(from).first(8), 0) == FERRY_BAD_KEY);
    REQUIRE(next.set_number(UINT64_MAX) == FERRY_DONE);
    CHECK(window.atomic({FERRY_ADD, 8, 1, 0}, nullptr, 0) == FERRY_DONE);
    next.release();
    CHECK(word == 42);
}

TEST_CASE("once a ping has completed the peer needs nothing more to receive earlier messages") {
    Window window(EACH_COMPONENT(), 8, false);
    Series series(window.receiver);
    REQUIRE(
        window.job.run_until(0, [&] { return series.send(window.to_receiver, 50) == FERRY_DONE; }));
    window.to_receiver.ping(window.request);
    CHECK(window.finish() == FERRY_DONE);
    for (int i = 0; i < 50; ++i) window.receiver.progress();
    CHECK(series.received() == 50);
}

TEST_CASE("once a release has returned no transfer touches the memory") {
    Pair pair(EACH_REMOTE_COMPONENT());
    pair.connect();
    const bool puts = GENERATE(true, false);
    std::size_t cut_short = 0;
    for (int attempt = 0; attempt < 8 || cut_short == 0; ++attempt) {
        REQUIRE(attempt < 11);
        // A device may finish within the call. Then it takes more than can be under way at once.
        const std::size_t size = (attempt < 8 ? 16 : 80) * mebibyte;
        const int turns = attempt < 8 ? attempt : 0;
        auto target = pattern(size, 1);
        auto local = pattern(size, 2);
        Region region = pair.receiver.expose(target);
        Request request;
        puts ? pair.to_receiver.put(local, region.key(), 0, request)
             : pair.to_receiver.get(local, region.key(), 0, request);
        for (int turn = 0; turn < turns; ++turn)
            (turn % 2 == 0 ? pair.receiver : pair.sender).progress();
        region.release();
        std::memset(target.data(), int(blank), size);

        REQUIRE(pair.job.run_until([&] { return request.finished(); }));
        CHECK(std::memcmp(target.data(), std::vector(size, blank).data(), size) == 0);
        if (request.status() == FERRY_DONE) {
            CHECK(matches(local, size, puts ? 2 : 1));
        } else {
            CHECK(request.status() == FERRY_BAD_KEY);
            ++cut_short;
        }
        const std::vector mark(16, blank);  // Nothing written after the release was read.
        CHECK(memmem(local.data(), size, mark.data(), mark.size()) == nullptr);
    }
}

TEST_CASE("a flush completes after all that was begun before it") {
    Window window(EACH_COMPONENT(), 20 * mebibyte);
    const auto from = pattern(20 * mebibyte, 1);
    std::vector<Request> puts(300);
    std::size_t offset = 0;
    for (std::size_t i = 0; i < puts.size(); ++i) {
        const std::size_t size =
            i + 1 == puts.size() ? from.size() - offset : mixed_size(i, 300'000);
        REQUIRE(window.to_receiver.put(Bytes(from).subspan(offset, size), window.key, offset,
                                       puts[i]) >= 0);
        offset += size;
    }
    window.to_receiver.flush(window.request);
    REQUIRE(window.finish() == FERRY_DONE);
    for (const Request& put : puts) REQUIRE(put.status() == FERRY_DONE);
    CHECK(matches(window.memory(), from.size(), 1));
    CHECK(window.to_receiver.flush(window.request) == FERRY_DONE);
}

TEST_CASE("a flush does not overtake a completion that waits for the application") {
    Window window(EACH_REMOTE_COMPONENT(), 8, false);
    const std::atomic_ref word(*reinterpret_cast<std::uint64_t*>(window.memory().data()));
    Request swap;
    window.to_receiver.atomic({FERRY_SWAP, 8, 1, 0}, nullptr, window.key, 0, swap);
    REQUIRE(eventually([&] { return word.load() == 1; }));
    std::this_thread::sleep_for(20ms);  // Time for the progress thread to take the reply.
    window.to_receiver.flush(window.request);
    REQUIRE(window.finish() == FERRY_DONE);
    CHECK(swap.finished());
}

TEST_CASE("a rank that only ever calls ferry without polling still serves its peers") {
    Pair pair(EACH_REMOTE_COMPONENT());
    std::uint64_t flag = 0;
    const Region region = pair.receiver.expose(std::as_writable_bytes(std::span(&flag, 1)));
    Request request;
    for (std::uint64_t round = 1; round <= 20; ++round) {
        pair.to_receiver.atomic({FERRY_ADD, 8, 1, 0}, nullptr, region.key(), 0, request);
        const auto deadline = std::chrono::steady_clock::now() + 90s;
        for (unsigned calls = 1; std::atomic_ref(flag).load() < round; ++calls) {
            (void)pair.to_sender.counters();
            if (calls % 100'000 == 0) REQUIRE(std::chrono::steady_clock::now() < deadline);
        }
        REQUIRE(pair.sender.finish(request) == FERRY_DONE);
    }
}

TEST_CASE("an endless stream of a peer's gets does not hold up this rank's operations") {
    Window window(EACH_REMOTE_COMPONENT(), 4 * mebibyte, false);
    std::vector<std::byte> into(4 * mebibyte);
    std::vector<std::byte> word(8);
    const Region back = window.sender.expose(word);
    std::vector<Request> gets(32);
    const auto keep_getting = [&] {
        for (Request& get : gets) {
            if (get.finished()) window.to_receiver.get(into, window.key, 0, get);
        }
    };
    REQUIRE(window.job.run_until(
        [&] { return keep_getting(), window.to_receiver.counters().operations > 40; }));
    window.to_sender.atomic({FERRY_ADD, 8, 1, 0}, nullptr, back.key(), 0, window.request);
    CHECK(window.job.run_until([&] { return keep_getting(), window.request.finished(); }));
    for (const Request& get : gets) CHECK(window.sender.finish(get) == FERRY_DONE);
}

TEST_CASE("operations complete on a target that is asleep behind a full queue of messages") {
    constexpr std::size_t size = 64 * mebibyte;
    Window window(EACH_REMOTE_COMPONENT(), size, false);
    window.connect();
    Series series(window.receiver);
    REQUIRE(series.send(window.to_receiver, 1'000'000) == FERRY_AGAIN);

    auto local = pattern(size, 1);
    REQUIRE(window.put(local, 0) == FERRY_DONE);
    std::uint64_t before = 0;
    REQUIRE(window.atomic({FERRY_XOR, 8, 0, 0}, &before, 0) == FERRY_DONE);
    CHECK(matches(bytes_of(before), 8, 1));
    local.assign(size, blank);
    REQUIRE(window.get(local, 0) == FERRY_DONE);
    CHECK(matches(local, size, 1));
    CHECK(series.received() == 0);
    REQUIRE(window.job.run_until([&] { return series.received() == series.sent(); }));
    CHECK(series.wrong() == 0);
}

TEST_CASE("operations are done while neither rank is in ferry") {
    constexpr std::size_t size = 64 * mebibyte;
    Window window(EACH_REMOTE_COMPONENT(), size + 8, false);
    const auto from = pattern(size, 1);
    Request put;
    Request flush;
    window.to_receiver.put(from, window.key, 0, put);
    window.to_receiver.flush(flush);
    window.to_receiver.atomic({FERRY_SWAP, 8, 42, 0}, nullptr, window.key, size, window.request);
    const std::atomic_ref flag(*reinterpret_cast<std::uint64_t*>(&window.own[size]));
    REQUIRE(eventually([&] { return flag.load() == 42; }));
    CHECK(matches(Bytes(window.own).first(size), size, 1));
    CHECK(window.finish() == FERRY_DONE);
}

TEST_CASE("operations on an allocated region of this host are done on the spot") {
    Window window("sm", 4096, true);
    CHECK(reinterpret_cast<std::uintptr_t>(window.memory().data()) % 4096 == 0);
    const auto from = pattern(100, 1);
    REQUIRE(window.put(from, 0) == FERRY_DONE);
    CHECK(window.to_receiver.put(from, window.key, 104, window.request) == FERRY_DONE);
    CHECK(window.to_receiver.atomic({FERRY_SWAP, 8, 0, 0}, nullptr, window.key, 0,
                                    window.request) == FERRY_DONE);
    CHECK(matches(window.memory().subspan(104, 100), 100, 1));
    window.region.release();
    CHECK(window.to_receiver.put(from, window.key, 0, window.request) == FERRY_BAD_KEY);
    CHECK_THROWS_AS(window.receiver.allocate(SIZE_MAX), Error);
}

TEST_CASE("a close finishes its own operations and fails the peer's once") {
    Window window(EACH_REMOTE_COMPONENT(), 32 * mebibyte, false);
    const auto from = pattern(32 * mebibyte, 1);
    SECTION("at the origin") {
        window.to_receiver.put(from, window.key, 0, window.request);
        CHECK(window.job.close(0) == FERRY_DONE);
        CHECK(window.request.status() == FERRY_DONE);
        CHECK(matches(window.memory(), from.size(), 1));
    }
    SECTION("at the target") {
        window.connect();
        std::vector<Request> puts(200);
        for (Request& put : puts) window.to_receiver.put(from, window.key, 0, put);
        window.region.release();
        CHECK(window.job.close(1) == FERRY_DONE);
        REQUIRE(window.job.run_until([&] { return puts.back().finished(); }));
        for (const Request& put : puts) REQUIRE(put.finished());
        CHECK(puts.back().status() < 0);
    }
    CHECK(window.job.log(0) + window.job.log(1) == "");
}

TEST_CASE("a child process and a stream of signals do a transfer no harm") {
    constexpr std::size_t size = 32 * mebibyte;
    Window window(EACH_REMOTE_COMPONENT(), size, false);
    static std::atomic<int> signals;
    signals = 0;
    struct sigaction action {};  // Without SA_RESTART, so that system calls are cut short.
    action.sa_handler = [](int) { ++signals; };
    sigaction(SIGALRM, &action, nullptr);
    const itimerval often{{0, 200}, {0, 200}};
    setitimer(ITIMER_REAL, &often, nullptr);

    for (std::uint64_t round = 0; round < 2; ++round) {
        auto local = pattern(size, round);
        window.to_receiver.put(local, window.key, 0, window.request);
        CHECK(std::system("exit 3") == 3 << 8);
        CHECK(window.finish() == FERRY_DONE);
        local.assign(size, blank);
        window.to_receiver.get(local, window.key, 0, window.request);
        CHECK(in_child([] { return true; }));
        CHECK(window.finish() == FERRY_DONE);
        CHECK(matches(local, size, round));
    }
    const itimerval never{};
    setitimer(ITIMER_REAL, &never, nullptr);
    CHECK(signals > 10);
    CHECK(window.to_receiver.counters().resumes == 0);
}

}  // namespace ferry::test
