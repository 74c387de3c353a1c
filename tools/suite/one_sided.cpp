#include <sys/resource.h>

#include <numeric>

#include "pattern.hpp"
#include "world.hpp"

namespace ferry::suite {
namespace {

// A zeroed region on every rank, with everybody's keys. Each test runs on both kinds of region.
struct Window {
    explicit Window(std::size_t size, bool allocated = GENERATE(false, true))
        : own(allocated ? 0 : size),
          region(allocated ? world.context.allocate(size) : world.context.expose(own)),
          keys(world.gather_all(region.key())) {}

    Status put(Bytes from, std::uint32_t rank, std::uint64_t offset) {
        world.peer(rank).put(from, keys[rank], offset, request);
        return world.finish(request);
    }
    Status get(std::span<std::byte> into, std::uint32_t rank, std::uint64_t offset) {
        world.peer(rank).get(into, keys[rank], offset, request);
        return world.finish(request);
    }
    std::uint64_t update(const Update& change, std::uint32_t rank, std::uint64_t offset) {
        std::uint64_t before = 0;
        world.peer(rank).atomic(change, &before, keys[rank], offset, request);
        check(world.finish(request));
        return before;
    }

    World& world = World::get();
    std::vector<std::byte> own;
    Region region;
    std::vector<Key> keys;
    Request request;
};

bool is_zero(Bytes bytes) {
    return std::all_of(bytes.begin(), bytes.end(),
                       [](std::byte each) { return each == std::byte{}; });
}

}  // namespace

TEST_CASE("puts and gets of many lengths and alignments move just their bytes", "[one-sided]") {
    Window window(std::size_t{3} << 20);
    World& world = window.world;
    const std::span<std::byte> mine = window.region.bytes();
    std::size_t offset = 0;
    for (const std::size_t size : {0U, 1U, 7U, 8U, 100U, 4096U, 32'769U, 300'001U, 2'500'003U}) {
        offset += 3;
        CAPTURE(size, offset);
        std::vector<std::byte> buffer(size + 1);
        const auto local = std::span(buffer).subspan(1);
        fill(local, size + world.after(1));
        REQUIRE(window.put(local, world.after(1), offset) == FERRY_DONE);
        world.barrier();
        REQUIRE(is_filled(mine.subspan(offset, size), size + world.rank));
        REQUIRE((is_zero(mine.first(offset)) && is_zero(mine.subspan(offset + size, 64))));

        REQUIRE(window.get(local, world.after(2), offset) == FERRY_DONE);
        REQUIRE(is_filled(local, size + world.after(2)));
        world.barrier();
        std::fill_n(mine.begin(), offset + size, std::byte{});
        world.barrier();
    }
}

TEST_CASE("a flush completes after every rank's puts to rank 0", "[one-sided]") {
    constexpr std::size_t pieces = 100;
    constexpr std::size_t piece = 40;
    Window window(World::get().size * pieces * piece);
    World& world = window.world;
    std::vector<std::byte> share(pieces * piece);
    fill(share, world.rank);
    std::vector<Request> puts(pieces);
    for (std::size_t i = 0; i < pieces; ++i) {
        check(world.peer(0).put(Bytes(share).subspan(i * piece, piece), window.keys[0],
                                world.rank * share.size() + i * piece, puts[i]));
    }
    world.peer(0).flush(window.request);
    REQUIRE(world.finish(window.request) == FERRY_DONE);
    REQUIRE(std::all_of(puts.begin(), puts.end(),
                        [](const Request& put) { return put.status() == FERRY_DONE; }));
    world.barrier();
    for (std::uint32_t rank = 0; world.rank == 0 && rank < world.size; ++rank) {
        REQUIRE(is_filled(window.region.bytes().subspan(rank * share.size(), share.size()), rank));
    }
}

TEST_CASE("all ranks adding to one counter each see different values and get the exact sum",
          "[one-sided]") {
    Window window(8);
    World& world = window.world;
    const std::uint32_t width = GENERATE(4U, 8U);
    constexpr std::uint64_t each = 100;
    std::uint64_t seen = 0;
    for (std::uint64_t i = 0; i < each; ++i) seen += window.update({FERRY_ADD, width, 1, 0}, 0, 0);
    const std::vector<std::uint64_t> all_seen = world.gather_all(seen);
    const std::uint64_t total = each * world.size;
    REQUIRE(std::accumulate(all_seen.begin(), all_seen.end(), std::uint64_t{0}) ==
            total * (total - 1) / 2);
    REQUIRE(window.update({FERRY_ADD, 8, 0, 0}, 0, 0) == total);
    world.barrier();
}

TEST_CASE("a lock made of compare-and-swap guards a get and a put", "[one-sided]") {
    Window window(16);
    World& world = window.world;
    const std::uint32_t home = world.size - 1;
    std::uint64_t count = 0;
    for (int turn = 0; turn < 3; ++turn) {
        while (window.update({FERRY_COMPARE_SWAP, 8, world.rank + 1, 0}, home, 0) != 0)
            world.context.progress();
        check(window.get(std::as_writable_bytes(std::span(&count, 1)), home, 8));
        check(window.put(bytes_of(++count), home, 8));
        REQUIRE(window.update({FERRY_SWAP, 8, 0, 0}, home, 0) == world.rank + 1);
    }
    world.barrier();
    REQUIRE(window.update({FERRY_OR, 8, 0, 0}, home, 8) == std::uint64_t{3} * world.size);
    world.barrier();
}

TEST_CASE("a refused operation fails alone and touches nothing", "[one-sided]") {
    Window window(100);
    World& world = window.world;
    const std::uint32_t next = world.after(1);
    std::array<std::byte, 8> word{};
    fill(word, 1);
    REQUIRE(window.put(word, next, 93) == FERRY_OUT_OF_RANGE);
    window.keys[next].opaque[0] ^= 1;
    REQUIRE(window.put(word, next, 0) == FERRY_BAD_KEY);
    window.keys[next].opaque[0] ^= 1;
    REQUIRE(window.get(word, next, 92) == FERRY_DONE);
    world.barrier();
    REQUIRE(is_zero(window.region.bytes()));
    window.region.release();
    world.barrier();
    REQUIRE(window.get(word, next, 0) == FERRY_BAD_KEY);
}

// Needs 4 GiB on each of the first two ranks.
TEST_CASE("a put and a get of 4 GiB and a byte are right and make no second copy", "[.huge]") {
    constexpr std::size_t size = (std::size_t{4} << 30) + 1;
    World& world = World::get();
    REQUIRE(world.size >= 2);
    Window window(world.rank < 2 ? size : 0, false);
    if (world.rank == 0) {
        fill(window.own, 1);
        REQUIRE(window.put(window.own, 1, 0) == FERRY_DONE);
    }
    world.barrier();
    if (world.rank == 1) {
        REQUIRE(is_filled(window.own, 1));
        fill(window.own, 2);
    }
    world.barrier();
    if (world.rank == 0) {
        REQUIRE(window.get(window.own, 1, 0) == FERRY_DONE);
        REQUIRE(is_filled(window.own, 2));
    }
    world.barrier();
    rusage used{};
    getrusage(RUSAGE_SELF, &used);
    REQUIRE(std::size_t(used.ru_maxrss) * 1024 < size + size / 16);
}

}  // namespace ferry::suite
