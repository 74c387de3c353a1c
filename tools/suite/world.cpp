#include "world.hpp"

namespace ferry::suite {
namespace {

constexpr Tag gather_tag = 0;

World* the_world = nullptr;  // Catch2 has no way to hand a test its arguments.

std::uint64_t word_at(std::size_t at, std::uint64_t seed) {
    return (at + seed * 0x10001000100 + 1) * 0x9e3779b97f4a7c15;
}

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

void fill(std::span<std::byte> bytes, std::uint64_t seed) {
    for (std::size_t at = 0; at < bytes.size(); at += 8) {
        const std::uint64_t word = word_at(at, seed);
        bytes.size() - at >= 8 ? std::memcpy(&bytes[at], &word, 8)
                               : std::memcpy(&bytes[at], &word, bytes.size() - at);
    }
}

bool is_filled(Bytes bytes, std::uint64_t seed) {
    for (std::size_t at = 0; at < bytes.size(); at += 8) {
        const std::uint64_t word = word_at(at, seed);
        if ((bytes.size() - at >= 8 ? std::memcmp(&bytes[at], &word, 8)
                                    : std::memcmp(&bytes[at], &word, bytes.size() - at)) != 0)
            return false;
    }
    return true;
}

}  // namespace ferry::suite
