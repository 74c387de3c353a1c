// Gets over tcp whose pages the kernel holds, while their links break and their regions go.
#include <dlfcn.h>
#include <fcntl.h>

#include "tests/faults/relay.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/pattern.hpp"

namespace {

std::atomic<std::size_t> splices = 0;
std::atomic<bool> refuses_splices = false;

}  // namespace

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
[[gnu::visibility("default")]] ssize_t vmsplice(int pipe, const iovec* pieces, std::size_t count,
                                                unsigned flags) {
    ++splices;
    if (refuses_splices) return errno = EPERM, -1;
    return reinterpret_cast<decltype(&vmsplice)>(dlsym(RTLD_NEXT, "vmsplice"))(pipe, pieces, count,
                                                                               flags);
}

namespace ferry::test {
namespace {

// Rank 0 gets from rank 1, through a relay.
struct Pair : Job {
    Pair(std::size_t size, Relay::Filter filter, const char* threshold = "262144")
        : Job(2), source(pattern(size, 1)), into(size) {
        splices = 0;
        open_all({{"btl", "tcp"}, {"btl_tcp_zero_copy_threshold", threshold}});
        relay.emplace(record(1), std::move(filter));
        show(0, 1, relay->record());
        auto undialable = net::ModexRecord::decode(record(0)).value();
        undialable.addresses.clear();
        show(1, 0, undialable.encode());
        REQUIRE(deliver(*this, 0, 1) == FERRY_DONE);
        region = (*this)[1].expose(source);
    }
    ~Pair() {
        region.release();
        for (const std::uint32_t rank : {0U, 1U}) close(rank);
    }
    Pair(Pair&&) = delete;

    Status start() { return (*this)[0].endpoint(1).get(into, region.key(), 0, request); }
    Status finish() {
        REQUIRE(run_until([&] { return request.finished(); }));
        return request.status();
    }

    std::vector<std::byte> source;
    std::vector<std::byte> into;
    Request request;
    Region region;
    std::optional<Relay> relay;
};

Relay::Verdict pass(const Relay::Piece& /*piece*/) {
    return Relay::Verdict::pass;
}

}  // namespace

TEST_CASE("large gets are right by zero copy and where the kernel refuses that") {
    refuses_splices = GENERATE(false, true);
    const ScopeExit restore([] { refuses_splices = false; });
    Pair pair(GENERATE(262'144U, 1'048'579U, 5'000'001U), pass);
    for (int turn = 0; turn < 3; ++turn) {
        std::ranges::fill(pair.into, std::byte{});
        REQUIRE(pair.start() == FERRY_POSTED);
        Request flush;
        pair[0].endpoint(1).flush(flush);
        REQUIRE(pair.run_until([&] { return flush.finished(); }));
        CHECK(pair.request.status() == FERRY_DONE);
        CHECK((pair.into == pair.source));
    }
    CHECK(splices > 0);
    pair.region.release();
    CHECK(deliver(pair, 1, 0) == FERRY_DONE);
    CHECK(pair[1].endpoint(0).counters().resumes == 0);
}

TEST_CASE("a threshold of zero keeps ferry from splicing") {
    Pair pair(1 << 20, pass, "0");
    pair.start();
    CHECK(pair.finish() == FERRY_DONE);
    CHECK(splices == 0);
}

// A splice to a socket that has been reset raises SIGPIPE, which would end this process.
TEST_CASE("a get by zero copy is right though its link is reset again and again") {
    std::atomic<bool> resets = true;
    Pair pair(16 << 20, [&](const Relay::Piece& piece) {
        const bool is_due = resets && piece.before > 100'000 + piece.connection % 7 * 60'000;
        return is_due ? Relay::Verdict::reset : Relay::Verdict::pass;
    });
    pair.start();
    CHECK(pair.finish() == FERRY_DONE);
    resets = false;
    CHECK((pair.into == pair.source));
    CHECK(pair.relay->faults() > 20);
    CHECK(splices > 20);
}

TEST_CASE("what a region holds after its release does not reach a get by zero copy") {
    const bool abandons = GENERATE(false, true);
    std::atomic<bool> is_held = false;
    std::atomic<bool> goes_on = false;
    Pair pair(GENERATE(300'000U, 4'000'000U), [&](const Relay::Piece& piece) {
        if (!piece.from_dialer && splices > 0) {
            is_held = true;
            eventually([&] { return goes_on.load(); });
        }
        return Relay::Verdict::pass;
    });
    constexpr std::byte before{1};
    constexpr std::byte after{2};
    std::ranges::fill(pair.source, before);
    pair.start();
    REQUIRE(pair.run_until([&] { return is_held.load(); }));
    if (abandons) pair[1].endpoint(0).abandon();
    pair.region.release();
    std::ranges::fill(pair.source, after);
    goes_on = true;

    CHECK(pair.finish() == (abandons ? FERRY_PEER_LOST : FERRY_BAD_KEY));
    CHECK(std::ranges::count(pair.into, after) == 0);
    if (abandons) return;
    CHECK(deliver(pair, 1, 0) == FERRY_DONE);
    CHECK(pair[1].endpoint(0).counters().resumes == 1);
}

}  // namespace ferry::test
