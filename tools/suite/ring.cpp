#include "pattern.hpp"
#include "world.hpp"

namespace ferry::suite {
namespace {

constexpr Tag tag = World::first_free_tag;

std::size_t size_of(std::uint64_t number) {
    constexpr std::array<std::size_t, 11> sizes{0,  1,    8,    24,     25,         56,
                                                57, 1000, 4097, 30'000, max_message};
    return sizes[number % sizes.size()];
}

// Sends `count` messages to each of `receivers`, and expects as many from each of `senders` ranks.
void exchange(World& world, const std::vector<std::uint32_t>& receivers, std::size_t senders,
              std::uint64_t count) {
    std::vector<std::uint64_t> received(world.size);
    std::uint64_t total = 0;
    std::uint64_t wrong = 0;
    world.context.on_message(tag, [&](Endpoint source, Bytes bytes) {
        const std::uint64_t number = received[source.rank()]++;
        if (bytes.size() != size_of(number) || !is_filled(bytes, number + source.rank())) ++wrong;
        ++total;
    });
    world.barrier();

    std::vector<std::byte> message;
    for (std::uint64_t number = 0; number < count; ++number) {
        message.resize(size_of(number));
        fill(message, number + world.rank);
        for (const std::uint32_t to : receivers)
            check(world.context.send(world.peer(to), tag, message));
    }
    world.wait_until([&] { return total >= senders * count; });
    world.barrier();
    REQUIRE(wrong == 0);
    REQUIRE(total == senders * count);
}

}  // namespace

TEST_CASE("messages of mixed sizes go round the ring once and in order", "[ring]") {
    World& world = World::get();
    exchange(world, {world.after(1)}, 1, 500);
}

TEST_CASE("every rank floods rank 0 at once", "[ring]") {
    World& world = World::get();
    exchange(world, {0}, world.rank == 0 ? world.size : 0, 200);
}

TEST_CASE("each rank exchanges messages with the next 64 and itself", "[ring]") {
    World& world = World::get();
    std::vector<std::uint32_t> receivers(std::min(world.size, 65U));
    for (std::uint32_t step = 0; step < receivers.size(); ++step)
        receivers[step] = world.after(step);
    exchange(world, receivers, receivers.size(), 11);
}

}  // namespace ferry::suite
