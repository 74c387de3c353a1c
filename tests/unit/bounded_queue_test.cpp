#include <ferry/bounded_queue.hpp>

#include <random>

#include "tests/support/catch.hpp"

namespace ferry::test {

TEST_CASE("a queue keeps its order while it grows and stops at its capacity") {
    std::mt19937 random(GENERATE(range(0U, 20U)));
    BoundedQueue<std::size_t, 64, 2> queue;
    while (queue.make_room()) {
        queue.push(queue.pushed());
        if (random() % 3 > 0) continue;
        const std::size_t oldest = queue.popped();
        REQUIRE(queue.pop() == oldest);
    }
    REQUIRE(queue.size() == 64);
    for (std::size_t i = 0; i < queue.size(); ++i) REQUIRE(queue[i] == queue.popped() + i);
}

}  // namespace ferry::test
