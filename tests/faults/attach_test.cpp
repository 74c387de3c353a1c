// Cross-memory attach (CMA) that works, is refused, or stops working. This program interposes on
// process_vm_readv and process_vm_writev, to count the calls and to fail them on demand.
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <fstream>
#include <future>
#include <iterator>

#include "tests/support/bad_buffer.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/job.hpp"
#include "tests/support/pattern.hpp"
#include "tests/support/says.hpp"

namespace {

struct Call {
    ssize_t make(long number, const Call& other, pid_t pid, const iovec* local, const iovec* remote,
                 unsigned long count) {
        ++entered;
        while (held || other.entered < other.awaited) sched_yield();
        if (allowance-- <= 0) return ++refused, errno = error, -1;
        for (const iovec& piece : std::span(local, count)) bytes += piece.iov_len;
        ++calls;
        std::this_thread::sleep_for(delay.load());
        return syscall(number, pid, local, count, remote, count, 0);
    }
    // The other kind of call waits for so many more of these, so that its rank cannot copy it all.
    void demand(long count) { awaited = entered + count; }
    void reset() {
        allowance = LONG_MAX, error = EPERM, refused = 0, bytes = 0, entered = awaited = 0,
        held = false, delay = std::chrono::milliseconds();
    }

    std::atomic<long> allowance = LONG_MAX;
    std::atomic<int> error = EPERM;
    std::atomic<long> refused = 0;
    std::atomic<long> calls = 0;
    std::atomic<std::size_t> bytes = 0;
    std::atomic<std::chrono::milliseconds> delay{};
    std::atomic<bool> held = false;
    std::atomic<long> entered = 0;
    std::atomic<long> awaited = 0;
};
Call reads;
Call writes;

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" ssize_t process_vm_readv(pid_t pid, const iovec* local, unsigned long count,
                                    const iovec* remote, unsigned long, unsigned long) noexcept {
    return reads.make(SYS_process_vm_readv, writes, pid, local, remote, count);
}
extern "C" ssize_t process_vm_writev(pid_t pid, const iovec* local, unsigned long count,
                                     const iovec* remote, unsigned long, unsigned long) noexcept {
    return writes.make(SYS_process_vm_writev, reads, pid, local, remote, count);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

namespace ferry::test {
namespace {

constexpr std::size_t size = std::size_t{8} << 20;

struct Copier {
    explicit Copier(Settings settings = {}) {
        reads.reset();
        writes.reset();
        settings.push_back({"btl", "sm"});
        job.open_all(settings);
        REQUIRE(deliver(job, 0, 1) == FERRY_DONE);
    }

    // Both ranks poll, each on its own thread.
    void copy(bool puts, std::uint64_t number) {
        auto source = pattern(size, number);
        std::vector<std::byte> sink(size);
        const Region region = job[1].expose(puts ? sink : source);
        Request request;
        Request flush;
        Endpoint peer = job[0].endpoint(1);
        puts ? peer.put(source, region.key(), 0, request)
             : peer.get(sink, region.key(), 0, request);
        peer.flush(flush);
        auto other = std::async(std::launch::async, [&] {
            while (!flush.finished()) job[1].progress();
        });
        while (!flush.finished()) job[0].progress();
        other.get();
        REQUIRE(request.status() == FERRY_DONE);
        job[1].progress();
        REQUIRE(matches(sink, size, number));
    }

    // Runs `meanwhile` in a handler of that rank, which keeps it from receiving RMA packets.
    void hold_up(std::uint32_t rank, const std::function<void()>& meanwhile) {
        bool has_run = false;
        job[rank].on_message(1, [&](Endpoint, Bytes) { meanwhile(), has_run = true; });
        REQUIRE(job[1 - rank].send(job[1 - rank].endpoint(rank), 1, {}) == FERRY_DONE);
        REQUIRE(job[rank].wait_until([&] { return has_run; }) == FERRY_DONE);
    }

    Job job{2};
};

}  // namespace

TEST_CASE("both ranks copy a large transfer and no byte is copied twice") {
    const bool puts = GENERATE(true, false);
    Copier copier;
    reads.bytes = 0;
    writes.demand(1);
    copier.copy(puts, 1);
    CHECK(writes.bytes > 0);
    CHECK(reads.bytes + writes.bytes == size);
}

TEST_CASE("large transfers go through the ring where CMA is slower") {
    const bool puts = GENERATE(true, false);
    Copier copier;
    reads.delay = writes.delay = 20ms;
    std::uint64_t through_ring = 0;
    for (std::uint64_t copies = 1; through_ring < 10; ++copies) {
        REQUIRE(copies < 100);
        reads.bytes = writes.bytes = 0;
        copier.copy(puts, copies);
        through_ring = reads.bytes + writes.bytes == 0 ? through_ring + 1 : 0;
    }
}

TEST_CASE("the receiver copies alone while the sender is away") {
    Copier copier;
    const auto source = pattern(size, 1);
    std::vector<std::byte> sink(size);
    const Region region = copier.job[1].expose(sink);
    Request request;
    reads.bytes = 0;
    copier.job[0].endpoint(1).put(source, region.key(), 0, request);
    REQUIRE(copier.job.run_until(1, [&] { return reads.bytes == size; }));
    CHECK(writes.bytes == 0);
    CHECK(copier.job[0].finish(request) == FERRY_DONE);
}

TEST_CASE("consecutive CMA transfers share system calls and each reaches its own buffer") {
    constexpr std::size_t count = 40;
    constexpr std::size_t each = 66'001;
    const bool puts = GENERATE(true, false);
    Copier copier;
    auto source = pattern(count * each, 1);
    std::vector<std::byte> sink(source.size());
    const Region region = copier.job[1].expose(puts ? sink : source);
    Endpoint peer = copier.job[0].endpoint(1);
    std::array<Request, count> requests;
    reads.bytes = 0;
    reads.calls = writes.calls = 0;
    copier.hold_up(puts ? 1 : 0, [&] {
        for (std::size_t i = 0; i < count; ++i) {
            const std::size_t at = i * 7 % count * each;
            puts ? peer.put(Bytes(source).subspan(at, each), region.key(), at, requests[i])
                 : peer.get(std::span(sink).subspan(at, each), region.key(), at, requests[i]);
        }
        for (std::size_t i = 0; !puts && i < count; ++i) copier.job[1].progress();
    });
    for (const Request& request : requests) REQUIRE(copier.job[0].finish(request) == FERRY_DONE);
    copier.job[1].progress();
    CHECK((sink == source));
    CHECK(reads.bytes + writes.bytes == source.size());
    CHECK(reads.calls + writes.calls < long{count});
}

TEST_CASE("transfers go on quietly when CMA stops working") {
    const bool puts = GENERATE(true, false);
    Call& failing = GENERATE(true, false) ? reads : writes;
    const long allowance = GENERATE(0, 3);
    Copier copier;
    failing.allowance = allowance;
    failing.demand(allowance + 1);
    copier.copy(puts, 1);
    REQUIRE(failing.refused == 1);
    copier.copy(puts, 0);
    CHECK(failing.refused == 1);
    CHECK(copier.job.log(0) + copier.job.log(1) == "");
    const std::uint32_t rank = puts == (&failing == &reads) ? 1 : 0;
    const char* limitation = copier.job[rank].endpoint(1 - rank).counters().limitation;
    REQUIRE(limitation != nullptr);
    CHECK_THAT(limitation, Contains("attach has stopped working"));
}

TEST_CASE("a buffer that the kernel cannot copy goes through the ring and CMA stays in use") {
    const bool puts = GENERATE(true, false);
    const int error = GENERATE(EFAULT, ENOMEM);
    Copier copier;
    reads.error = writes.error = error;
    reads.allowance = writes.allowance = 0;
    copier.copy(puts, 1);
    REQUIRE(reads.refused + writes.refused > 0);
    reads.reset();
    writes.reset();
    copier.copy(puts, 2);
    CHECK(reads.bytes + writes.bytes == size);
    CHECK(copier.job[0].endpoint(1).counters().limitation == nullptr);
    CHECK(copier.job[1].endpoint(0).counters().limitation == nullptr);
}

TEST_CASE("a put or get that runs past its buffer ends in a segmentation fault") {
    const bool puts = GENERATE(true, false);
    const auto transfer = [&](std::span<std::byte> local) {
        Copier copier;
        std::vector<std::byte> memory(size);
        const Region region = copier.job[1].expose(memory);
        Request request;
        Endpoint peer = copier.job[0].endpoint(1);
        puts ? peer.put(local, region.key(), 0, request)
             : peer.get(local, region.key(), 0, request);
        copier.job.run_until([&] { return request.finished(); });
    };
    CHECK(signal_from_bad_buffer(size, transfer) == SIGSEGV);
}

TEST_CASE("CMA is not tried where it is switched off") {
    Copier copier(Settings{{"btl_sm_single_copy_mechanism", "none"}});
    copier.copy(GENERATE(true, false), 1);
    CHECK(reads.entered + writes.entered == 0);
    CHECK(copier.job[0].endpoint(1).counters().limitation == nullptr);
}

TEST_CASE("a link that cannot use CMA reports that as its limitation") {
    reads.reset();
    reads.allowance = 0;
    Job job(2);
    job.open_all({{"btl_base_verbose", "1"}});
    REQUIRE(deliver(job, 0, 1) == FERRY_DONE);
    CHECK_THAT(job[0].endpoint(1).counters().limitation, Contains("attach is refused"));
    job.close(0);
    CHECK(says(job.log(0), "link-limited"));
}

TEST_CASE("a release leaves alone the transfers of another region over the same memory") {
    Copier copier;
    auto source = pattern(size, 1);
    std::vector<std::byte> sink(size);
    Region brief = copier.job[1].expose(source);
    const Region lasting = copier.job[1].expose(source);
    Request first;
    Request second;
    reads.bytes = 0;
    copier.job[0].endpoint(1).get(sink, brief.key(), 0, first);
    copier.job[0].endpoint(1).get(sink, lasting.key(), 0, second);
    REQUIRE(copier.job[0].finish(first) == FERRY_DONE);
    brief.release();
    REQUIRE(copier.job[0].finish(second) == FERRY_DONE);
    CHECK(reads.bytes + writes.bytes == 2 * size);
}

TEST_CASE("CMA transfers that are already accepted write nothing after a release") {
    constexpr std::size_t count = 40;
    constexpr std::size_t each = size / count;
    Copier copier;
    const auto source = pattern(size, 1);
    std::vector<std::byte> sink(size);
    Region region = copier.job[1].expose(sink);
    std::array<Request, count> requests;
    copier.hold_up(1, [&] {
        for (std::size_t i = 0; i < count; ++i)
            copier.job[0].endpoint(1).put(Bytes(source).first(each), region.key(), i * each,
                                          requests[i]);
    });
    REQUIRE(copier.job.run_until(1, [&] { return reads.bytes >= each; }));
    region.release();
    const std::size_t copied = reads.bytes + writes.bytes;
    for (const Request& request : requests) copier.job[0].finish(request);
    CHECK(reads.bytes + writes.bytes == copied);
    CHECK(requests[0].status() == FERRY_DONE);
    CHECK((requests.back().status() == FERRY_BAD_KEY || copied >= count * each));
}

TEST_CASE("only ranks that have talked share memory") {
    const auto mappings = [] {
        std::ifstream maps("/proc/self/maps");
        return std::count(std::istream_iterator<std::string>(maps), {}, "/memfd:ferry");
    };
    Job job(6);
    job.open_all({{"btl", "sm"}});
    for (std::uint32_t pair = 0; pair < 36; ++pair) job[pair / 6].endpoint(pair % 6);
    CHECK(mappings() == 0);
    REQUIRE(deliver(job, 0, 1) == FERRY_DONE);
    CHECK(eventually([&] { return mappings() == 4; }));  // Each rank maps both segments.
}

TEST_CASE("a release waits for a piece that the peer is copying") {
    Copier copier;
    auto target = pattern(size, 1);
    std::vector<std::byte> sink(size);
    Region region = copier.job[1].expose(target);
    reads.entered = 0;
    reads.held = true;
    Request request;
    auto origin = std::async(std::launch::async, [&] {
        copier.job[0].endpoint(1).get(sink, region.key(), 0, request);
        return copier.job[0].finish(request);
    });
    REQUIRE(eventually([] { return reads.entered > 0; }));

    auto released = std::async(std::launch::async, [&] { region.release(); });
    CHECK(released.wait_for(100ms) == std::future_status::timeout);
    reads.held = false;
    released.get();
    CHECK(origin.get() == FERRY_BAD_KEY);
}

}  // namespace ferry::test
