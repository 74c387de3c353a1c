// Many ranks of one host, which share each receiver's segment.
#include <ferry/component.hpp>

#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <deque>
#include <filesystem>
#include <future>
#include <map>

#include "tests/support/catch.hpp"
#include "tests/support/job.hpp"
#include "tests/support/pattern.hpp"

namespace ferry::test {
namespace {

const Settings one_block{{"btl", "sm"}, {"btl_sm_pool_blocks", "1"}, {"btl_sm_ring_size", "4096"}};
constexpr std::size_t needs_block = 60'000;

struct Node : Job {
    Node(std::uint32_t size, const Settings& settings) : Job(size) {
        local_size = size;
        open_all(settings);
    }
};

// The bytes that the pages of this process's memfds take up.
std::size_t shared_memory() {
    std::map<ino_t, std::size_t> files;
    for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
        std::error_code closed;
        struct stat file {};
        if (read_symlink(entry, closed).string().starts_with("/memfd:ferry") &&
            stat(entry.path().c_str(), &file) == 0)
            files[file.st_ino] = std::size_t(file.st_blocks) * 512;
    }
    std::size_t total = 0;
    for (const auto& [inode, bytes] : files) total += bytes;
    return total;
}

// Each rank sends `count` messages of mixed sizes to each other, and checks those that it gets.
void all_to_all(Job& job, std::uint32_t size, std::uint64_t count) {
    std::map<ferry_endpoint*, std::uint64_t> sent;
    std::map<ferry_endpoint*, std::uint64_t> received;
    std::uint64_t intact = 0;
    for (std::uint32_t rank = 0; rank < size; ++rank) {
        job[rank].on_message(1, [&](Endpoint source, Bytes bytes) {
            const std::uint64_t number = received[source.handle()]++;
            intact += matches(bytes, mixed_size(number), number) ? 1 : 0;
        });
    }
    CHECK(job.run_until([&] {
        for (std::uint32_t pair = 0; pair < size * size; ++pair) {
            if (pair / size == pair % size) continue;
            Endpoint to = job[pair / size].endpoint(pair % size);
            std::uint64_t& number = sent[to.handle()];
            while (number < count && to.send(1, pattern(mixed_size(number), number)) == FERRY_DONE)
                ++number;
        }
        return intact == count * size * (size - 1);
    }));
}

}  // namespace

TEST_CASE("messages of every size keep their order while many senders share one block") {
    Node node(6, one_block);
    all_to_all(node, 6, 100);
}

TEST_CASE("a rank's shared memory does not grow with its peers") {
    const std::uint32_t size = GENERATE(2U, 16U);
    Node node(size, {{"btl", "sm"}});
    all_to_all(node, size, 40);
    CHECK(shared_memory() > 0);
    CHECK(shared_memory() / size < std::size_t{1} << 20);
}

TEST_CASE("a quiet peer is heard among more peers than are watched") {
    constexpr std::uint32_t size = 14;
    Node node(size, {{"btl", "sm"}});
    for (std::uint32_t rank = 1; rank < size; ++rank) REQUIRE(deliver(node, rank, 0) == FERRY_DONE);
    int arrived = 0;
    node[0].on_message(1, [&](Endpoint, Bytes) { ++arrived; });
    for (std::uint32_t turn = 0; turn < 2 * size; ++turn) {
        for (int polls = 0; polls < 10'000; ++polls) node[0].poll();
        REQUIRE(node[1 + turn % (size - 1)].endpoint(0).send(1, {}) == FERRY_DONE);
        REQUIRE(eventually([&] { return node[0].poll(), arrived == int(turn) + 1; }));
    }
}

TEST_CASE("a sender that sleeps for a block gets the one that another sender held") {
    Node node(3, one_block);
    for (const std::uint32_t rank : {1U, 2U}) REQUIRE(deliver(node, rank, 0) == FERRY_DONE);
    int arrived = 0;
    node[0].on_message(1, [&](Endpoint, Bytes) { ++arrived; });
    const std::vector<std::byte> payload(needs_block);
    REQUIRE(node[1].endpoint(0).send(1, payload) == FERRY_DONE);
    Request request;
    REQUIRE(node[2].endpoint(0).send(1, {}, payload, request) == FERRY_POSTED);
    REQUIRE(node[2].wait_until([&] { return request.finished(); }, 20ms) == FERRY_TIMEOUT);

    auto sender = std::async(std::launch::async, [&] { return node[2].finish(request); });
    if (GENERATE(false, true)) node[1].endpoint(0).abandon();
    CHECK(node.run_until(0, [&] { return arrived == 2; }));
    CHECK(sender.get() == FERRY_DONE);
}

TEST_CASE("the block of a peer that is abandoned with its message unread is freed") {
    Node node(3, one_block);
    for (const std::uint32_t rank : {1U, 2U}) REQUIRE(deliver(node, rank, 0) == FERRY_DONE);
    const std::vector<std::byte> payload(needs_block);
    REQUIRE(node[1].endpoint(0).send(1, payload) == FERRY_DONE);
    REQUIRE(node[2].endpoint(0).send(1, payload) == FERRY_AGAIN);
    node[0].endpoint(1).abandon();
    CHECK(node.run_until([&] { return node[2].endpoint(0).send(1, payload) == FERRY_DONE; }));
}

TEST_CASE("puts of every size land while many origins share one block") {
    constexpr std::uint32_t size = 4;
    constexpr std::array<std::size_t, 6> lengths{1 << 20, 20'000, 8, 3000, 300'000, 30'000};
    constexpr std::size_t room = 1 << 20;
    Node node(size, one_block);
    std::vector<std::byte> memory(size * lengths.size() * room);
    const Region region = node[0].expose(memory);
    std::deque<std::pair<std::vector<std::byte>, Request>> puts;
    for (std::uint32_t rank = 1; rank < size; ++rank) {
        for (const std::size_t length : lengths) {
            const std::size_t number = puts.size();
            auto& [bytes, request] = puts.emplace_back();
            bytes = pattern(length, number);
            node[rank].endpoint(0).put(bytes, region.key(), number * room, request);
        }
    }
    // The target does not poll, so its progress thread must be woken for all of it.
    for (std::uint32_t number = 0; const auto& [bytes, request] : puts)
        CHECK(node[1 + number++ / std::uint32_t{lengths.size()}].finish(request) == FERRY_DONE);
    node[0].poll();  // ThreadSanitizer sees no order in memory that is mapped twice.
    for (std::size_t number = 0; const auto& [bytes, request] : puts)
        CHECK(std::ranges::equal(bytes, std::span(memory).subspan(number++ * room, bytes.size())));
}

TEST_CASE("network peers work with no batches and no buffers kept") {
    Job job(3);
    job.open_all(
        {{"btl", "tcp"}, {"btl_base_batch_size", "0"}, {"btl_base_buffer_pool_size", "0"}});
    all_to_all(job, 3, 300);
}

// The limit on a user's descriptors in flight is that on each process's open ones.
TEST_CASE("a descriptor is passed though an ordinary user has its limit of them in flight") {
    CHECK(in_child([] {
        constexpr rlim_t soft_limit = 64;
        const rlimit limit{soft_limit, 4096};
        std::array<int, 2> ends{};
        if (setrlimit(RLIMIT_NOFILE, &limit) != 0 ||
            socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) != 0)
            return false;
        // There is no other user in a user namespace, whose root is ordinary enough.
        if (geteuid() == 0 && setuid(45'678) != 0 && errno != EINVAL) return false;
        const Descriptor socket = Descriptor::open([&] { return ends[0]; });
        const Descriptor passed = Descriptor::open([] { return eventfd(0, 0); });
        for (rlim_t sent = 0; sent < 2 * soft_limit; ++sent) {
            if (send_whole(socket, bytes_of('p'), passed)) return false;
        }
        rlimit raised{};
        return getrlimit(RLIMIT_NOFILE, &raised) == 0 && raised.rlim_cur > soft_limit;
    }));
}

TEST_CASE("a receiver whose credit pool is empty holds only two of the largest messages") {
    Job job(2);
    job.open(0, {{"btl", "tcp"}});
    const bool is_empty = GENERATE(false, true);
    job.open(1, {{"btl", "tcp"}, {"btl_base_credit_pool_size", is_empty ? "0" : "33554432"}});
    REQUIRE(deliver(job, 0, 1) == FERRY_DONE);
    Series series(job[1], [](std::uint64_t) { return max_message - 1024; });
    CHECK(series.send(job[0].endpoint(1), 100) == FERRY_AGAIN);
    CHECK(series.sent() == (is_empty ? 2 : 15));
    CHECK(job.run_until(
        [&] { return series.send(job[0].endpoint(1), 100), series.received() == 100; }));
    CHECK(series.wrong() == 0);
}

TEST_CASE("the eager limit is that of the component between the ranks") {
    Node node(2, {{"btl_sm_eager_limit", "4096"}, {"btl_tcp_eager_limit", "8192"}});
    CHECK(node[0].eager_limit() == 4096);
    Job spread(2);
    CHECK(spread.open(0, {{"btl", "sm,tcp"}, {"btl_tcp_eager_limit", "8192"}}).eager_limit() ==
          8192);
}

}  // namespace ferry::test
