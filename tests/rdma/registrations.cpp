// When memory is registered, and for how long.
#include <sys/mman.h>
#include <sys/resource.h>

#include <ferry/component.hpp>
#include <ferry/tagged.hpp>
#include <fstream>

#include "tests/rdma/workload.hpp"

namespace ferry::test {
namespace {

constexpr std::size_t mebibyte = std::size_t{1} << 20;

std::size_t pinned_bytes() {
    std::string word;
    std::ifstream status("/proc/self/status");
    while (status >> word && word != "VmPin:") {
    }
    status >> word;
    return std::stoul(word) * 1024;
}

std::span<std::byte> map(std::size_t size, void* at = nullptr) {
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | (at == nullptr ? 0 : MAP_FIXED);
    return {static_cast<std::byte*>(mmap(at, size, PROT_READ | PROT_WRITE, flags, -1, 0)), size};
}

// Two ranks that have a link, and send tagged messages over it.
struct Messenger {
    Messenger(const std::string& components, bool caches, Settings settings = {}) {
        settings.insert(settings.end(), {{"btl", components}, {"btl_openib_if_include", "rxe0"}});
        job.open_all(settings);
        for (std::uint32_t rank = 0; rank < 2; ++rank) {
            REQUIRE(ferry_cache_registrations(job[rank].handle(), caches ? 1 : 0) == 1);
            matchers.emplace_back(job[rank], 0);
        }
        REQUIRE(deliver(job, 0, 1) == FERRY_DONE);
        REQUIRE(deliver(job, 1, 0) == FERRY_DONE);
        registrations();
    }

    void send(Bytes from, std::span<std::byte> into) {
        Request sent;
        ReceiveRequest received;
        matchers[1].receive({nullptr, 1, whole_tag}, into, received);
        matchers[0].send(job[0].endpoint(1), 1, from, sent);
        REQUIRE(job.run_until([&] { return sent.finished() && received.finished(); }));
        REQUIRE((sent.status() == FERRY_DONE && received.status() == FERRY_DONE));
        REQUIRE(std::memcmp(from.data(), into.data(), from.size()) == 0);
    }
    /// Since the last call.
    std::size_t registrations() {
        const std::lock_guard lock(shim.mutex);
        return std::exchange(shim.accesses, {}).size();
    }

    Shim shim;
    Job job{2};
    std::vector<Matcher> matchers;
};

}  // namespace

TEST_CASE("a message within a host registers nothing, though the job has a fabric") {
    Messenger ranks("sm,openib", false);
    std::vector<std::byte> in(mebibyte);
    ranks.send(pattern(in.size(), 1), in);
    CHECK(ranks.job[0].endpoint(1).counters().component == std::string("sm"));
    CHECK(ranks.registrations() == 0);
}

TEST_CASE("without a cache, middle sizes go through the registered buffers") {
    Messenger ranks("openib", false);
    std::vector<std::byte> in(200'000);
    ranks.send(pattern(in.size(), 1), in);
    CHECK(ranks.registrations() == 0);

    const Region region = ranks.job[1].expose(in);
    Request request;
    const auto out = pattern(in.size(), 2);
    ranks.job[0].endpoint(1).put(out, region.key(), 0, request);
    CHECK((ranks.job[0].finish(request) == FERRY_DONE && in == out));
    CHECK(ranks.registrations() == 1);
    CHECK(ranks.shim.rdma_posts > 1);
}

TEST_CASE("a cached buffer is registered once, and again after it is reported unmapped") {
    Messenger ranks("openib", true);
    const auto from = map(3 * mebibyte / 2);
    const auto into = map(from.size());
    for (std::uint64_t turn = 0; turn < 3; ++turn) {
        fill(from, turn);
        ranks.send(from, into);
        ranks.send(from.subspan(4096, 300'000), into);
        CHECK(ranks.registrations() == 2);
        ranks.send(from, into);
        CHECK(ranks.registrations() == 0);

        // More reports than the cache keeps apart, of which only the last of each rank's matters.
        const std::vector<std::byte> other(100);
        for (std::uint32_t rank = 0; rank < 2; ++rank) {
            for (std::size_t i = 0; i < 50 * turn; ++i)
                ferry_forget_memory(ranks.job[rank].handle(), &other[i], 1);
            const std::span last_page = (rank == 0 ? from : into).last(4096);
            ferry_forget_memory(ranks.job[rank].handle(), last_page.data(), last_page.size());
            map(last_page.size(), last_page.data());
        }
    }
}

TEST_CASE("a read-only buffer is sent by RDMA though it cannot be cached") {
    Messenger ranks("openib", true);
    const auto from = map(mebibyte);
    fill(from, 1);
    REQUIRE(mprotect(from.data(), from.size(), PROT_READ) == 0);
    std::vector<std::byte> into(from.size());
    ranks.send(from, into);
    CHECK(ranks.shim.reads > 0);
}

TEST_CASE("the cache stays within its size and half of the limit on locked memory") {
    const bool by_ulimit = GENERATE(true, false);
    rlimit before{};
    getrlimit(RLIMIT_MEMLOCK, &before);
    const ScopeExit restore([&] { setrlimit(RLIMIT_MEMLOCK, &before); });
    const rlimit low{2 * mebibyte, before.rlim_max};
    if (by_ulimit) REQUIRE(setrlimit(RLIMIT_MEMLOCK, &low) == 0);
    Messenger ranks(
        "openib", true,
        by_ulimit ? Settings() : Settings{{"btl_openib_registration_cache_size", "1048576"}});
    const std::size_t at_start = pinned_bytes();
    const auto memory = map(6 * mebibyte);
    constexpr std::size_t size = mebibyte / 2;
    for (std::size_t at = 0; at < memory.size(); at += 2 * size)
        ranks.send(memory.subspan(at, size), memory.subspan(at + size, size));
    CHECK(pinned_bytes() - at_start == 2 * mebibyte);  // Each rank has a cache.
    for (std::uint32_t rank = 0; rank < 2; ++rank)
        ferry_cache_registrations(ranks.job[rank].handle(), 0);
    CHECK(pinned_bytes() == at_start);
}

TEST_CASE(
    "transfers that overfill the cache together do not register their buffers for each chunk") {
    Messenger ranks("openib", true, {{"btl_openib_registration_cache_size", "3500000"}});
    std::vector<std::byte> remote(3 * mebibyte);
    const Region region = ranks.job[1].expose(remote);
    std::array<std::vector<std::byte>, 2> local{remote, remote};
    std::array<Request, 2> requests;
    ranks.shim.registered_bytes = 0;
    for (std::size_t i = 0; i < 2; ++i)
        ranks.job[0].endpoint(1).get(local[i], region.key(), 0, requests[i]);
    for (Request& request : requests) CHECK(ranks.job[0].finish(request) == FERRY_DONE);
    CHECK(ranks.shim.registered_bytes == 2 * remote.size());
    CHECK(ranks.shim.accesses.size() ==
          1 + 1 + 3);  // The region, the first buffer, and the second's chunks.
}

TEST_CASE("memory that is unmapped and whose address is reused is never stale") {
    constexpr std::size_t size = 300'000;
    Workload work("openib");
    const auto from = map(size);
    const auto into = map(size);
    for (std::uint64_t turn = 0; turn < 3; ++turn) {
        fill(map(size, from.data()), turn);
        const Region region = work.job[1].expose(map(size, into.data()));
        Request request;
        work.peer().put(from, region.key(), 0, request);
        REQUIRE(work.job[0].finish(request) == FERRY_DONE);
        REQUIRE(matches(into, size, turn));
    }
}

TEST_CASE("registered memory does not grow with each peer") {
    Job job(9);
    job.open_all({{"btl", "openib"}, {"btl_openib_if_include", "rxe0"}});
    const std::size_t before = pinned_bytes();
    REQUIRE(before > 0);
    for (std::uint32_t rank = 1; rank < 9; ++rank) REQUIRE(deliver(job, rank, 0) == FERRY_DONE);
    CHECK(pinned_bytes() == before);
}

}  // namespace ferry::test
