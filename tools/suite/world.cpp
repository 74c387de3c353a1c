#include "world.hpp"

namespace ferry::suite {
namespace {

constexpr Tag gather_tag = 0;

World* the_world = nullptr;  // Catch2 has no way to hand a test its arguments.

}  // namespace

World& World::get() {
    return *the_world;
}

World::World() : gathered_(size) {
    the_world = this;
    context.on_message(gather_tag, [this](Endpoint source, Bytes bytes) {
        gathered_[source.rank()].emplace_back(bytes.begin(), bytes.end());
    });
    context.on_end([this](Endpoint /*peer*/, Status status, std::string_view /*why*/) {
        if (status != FERRY_CLOSED) lost_ = status;
    });
}

World::~World() {
    the_world = nullptr;
}

// Through rank 0, which is simple and has every rank dial it at once.
std::vector<std::byte> World::gather_bytes(Bytes mine) {
    std::vector<std::byte> all(mine.size() * size);
    if (rank != 0) {
        check(context.send(peer(0), gather_tag, mine));
        receive(0, all);
        return all;
    }
    std::copy(mine.begin(), mine.end(), all.begin());
    for (std::uint32_t from = 1; from < size; ++from)
        receive(from, std::span(all).subspan(from * mine.size(), mine.size()));
    for (std::uint32_t to = 1; to < size; ++to) {
        for (Bytes rest = all; !rest.empty();) {
            const Bytes piece = rest.first(std::min(rest.size(), max_message));
            check(context.send(peer(to), gather_tag, piece));
            rest = rest.subspan(piece.size());
        }
    }
    return all;
}

void World::receive(std::uint32_t from, std::span<std::byte> into) {
    for (auto& pieces = gathered_[from]; !into.empty(); pieces.pop_front()) {
        wait_until([&] { return !pieces.empty(); });
        if (pieces.front().size() > into.size())
            throw std::runtime_error("the ranks are not running the same tests");
        std::copy(pieces.front().begin(), pieces.front().end(), into.begin());
        into = into.subspan(pieces.front().size());
    }
}

}  // namespace ferry::suite
