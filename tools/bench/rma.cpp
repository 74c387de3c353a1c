// The time for one small operation, from its start to its completion. The target polls.
#include "pair.hpp"

namespace ferry::bench {
namespace {

// The counter is the first word of `memory`, and the second is what gets read.
void measure(Pair& pair, std::span<std::byte> memory, const Key& key, const std::string& prefix) {
    std::copy_n(pair.out.begin(), 8, memory.begin() + 8);
    const Key theirs = pair.exchange(key);
    Request request;

    std::array<std::byte, 8> got{};
    const double get = pair.seconds_per_step([&] {
        if (!pair.is_first()) return;
        pair.peer.get(got, theirs, 8, request);
        pair.finish(request);
    });
    if (pair.is_first() && !std::equal(got.begin(), got.end(), pair.out.begin()))
        throw std::runtime_error("wrong get payload");
    pair.report(prefix + "get", 8, get * 1e6, "us");

    std::uint64_t additions = 0;
    const double add = pair.seconds_per_step([&] {
        if (!pair.is_first()) return;
        std::uint64_t before = 0;
        pair.peer.atomic({FERRY_ADD, 8, 1, 0}, &before, theirs, 0, request);
        pair.finish(request);
        if (before != additions++) throw std::runtime_error("wrong fetch-and-add result");
    });
    pair.report(prefix + "fetch_add", 8, add * 1e6, "us");
}

}  // namespace

void one_sided(Pair& pair) {
    std::vector<std::byte> own(16);
    measure(pair, own, pair.context.expose(own).key(), "");
    const Region allocated = pair.context.allocate(16);
    measure(pair, allocated.bytes(), allocated.key(), "allocated_");
}

}  // namespace ferry::bench
