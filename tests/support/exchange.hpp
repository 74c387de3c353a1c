// Checked messages between rank 0 of a job and each of its other ranks.
#pragma once

#include <deque>

#include "tests/support/catch.hpp"
#include "tests/support/job.hpp"
#include "tests/support/pattern.hpp"

namespace ferry::test {

/// In each round, all send at once: rank 0 to every peer, and every peer to rank 0.
inline void exchange_with_all(Job& job, std::uint32_t peers, unsigned rounds) {
    constexpr Tag tag = 9;
    constexpr std::uint64_t burst = 4;
    std::map<std::pair<std::uint32_t, std::uint32_t>, std::uint64_t> received;
    std::size_t total = 0;
    std::size_t wrong = 0;
    const auto message = [](std::uint64_t from, std::uint64_t to, std::uint64_t number) {
        return pattern(number % burst == 1 ? 20'000 : 100, (from * 1000 + to) * 1000 + number);
    };
    for (std::uint32_t rank = 0; rank <= peers; ++rank) {
        job[rank].on_message(tag, [&, rank](Endpoint source, Bytes bytes) {
            const auto expected = message(source.rank(), rank, received[{source.rank(), rank}]++);
            wrong += std::ranges::equal(bytes, expected) ? 0U : 1U;
            ++total;
        });
    }
    for (std::uint64_t round = 0; round < rounds; ++round) {
        std::deque<std::pair<std::vector<std::byte>, Request>> sends;
        for (std::uint32_t peer = 1; peer <= peers; ++peer) {
            for (std::uint64_t i = 0; i < 2 * burst; ++i) {
                const auto [from, to] = i < burst ? std::pair(0U, peer) : std::pair(peer, 0U);
                auto& [bytes, request] = sends.emplace_back();
                bytes = message(from, to, round * burst + i % burst);
                job[from].endpoint(to).send(tag, {}, bytes, request);
            }
        }
        REQUIRE(job.run_until([&] {
            return total == (round + 1) * sends.size() &&
                   std::ranges::all_of(sends,
                                       [](const auto& each) { return each.second.finished(); });
        }));
    }
    CHECK(wrong == 0);
}

}  // namespace ferry::test
