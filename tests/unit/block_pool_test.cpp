#include "components/sm/block_pool.hpp"

#include <set>

#include "tests/support/catch.hpp"

namespace ferry::test {

TEST_CASE("a sender that stops in the middle of a block keeps only that block") {
    const sm::Geometry geometry{.links = 3, .payload_ring = 1024, .large_blocks = 4};
    std::vector<std::byte> memory(sm::BlockPool::size(geometry));
    sm::BlockPool stopped(memory.data(), geometry, 0);
    sm::BlockPool other(memory.data(), geometry, 1);
    const auto held = stopped.claim(max_message).value_or(99);

    std::set<sm::BlockPool::Block> claimed;
    while (const auto block = other.claim(max_message)) {
        const std::span<std::byte> room = other.bytes(*block);
        CHECK(room.size() >= max_message);
        CHECK(room.data() + room.size() <= memory.data() + memory.size());
        claimed.insert(*block);
    }
    CHECK((claimed.size() == 3 && !claimed.contains(held)));
    CHECK(other.has_room(4096));  // Short payloads have blocks of their own.

    other.free(held);  // It is not this link's to free.
    CHECK_FALSE(other.has_room(max_message));
    stopped.free_all();
    CHECK(other.claim(max_message) == held);
    CHECK_FALSE(other.has_room(max_message));
}

}  // namespace ferry::test
