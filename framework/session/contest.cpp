#include "framework/session/contest.hpp"

#include <algorithm>
#include <bit>

namespace ferry::session {
namespace {

// A spell has at least this much of both. Transfers finish in batches, so less would time luck.
constexpr std::uint32_t transfers_per_spell = 6;
constexpr std::uint64_t bytes_per_spell = std::uint64_t{4} << 20;
// The first transfers of a spell find the caches as the other way has left them.
constexpr std::uint32_t untimed_transfers = 2;
// The loser gets one spell in this many. Fewer would notice a change later.
constexpr int longest_run = 128;
constexpr std::uint64_t first_heat = std::uint64_t{64} * 1024;

}  // namespace

// Transfers that are under way together are served in turn, so each is timed from the one before.
void Contest::finish(Transfers::Direction direction, std::uint64_t length, Entry entry,
                     wireup::Time now) noexcept {
    const wireup::Time from = std::max(entry.begun, std::exchange(last_finish_, now));
    Heat& heat = heat_for(direction, length);
    if (entry.way != heat.running || ++heat.transfers <= untimed_transfers) return;
    heat.bytes += length;
    heat.time += now - from;
    if (heat.transfers >= transfers_per_spell && heat.bytes >= bytes_per_spell) heat.end_spell();
}

void Contest::Heat::end_spell() noexcept {
    const double cost = double(std::exchange(time, {}).count()) / double(std::exchange(bytes, 0));
    transfers = 0;
    if (running == leader) {
        leaders_cost = spells == 0 ? cost : (leaders_cost + cost) / 2;
        if (++spells == run) running = leader == Way::usual ? Way::rival : Way::usual;
        return;
    }
    const bool has_won = cost < leaders_cost;
    if (has_won) leader = running;
    running = leader;
    run = std::uint8_t(has_won ? 1 : std::min(4 * run, longest_run));
    spells = 0;
}

Contest::Heat& Contest::heat_for(Transfers::Direction direction, std::uint64_t length) noexcept {
    auto& by_length = heats_[std::size_t(direction)];
    const std::size_t doublings = std::bit_width((length - 1) / first_heat);
    return by_length[std::min(doublings, by_length.size() - 1)];
}

}  // namespace ferry::session
