#include "framework/core/striper.hpp"

#include <algorithm>

namespace ferry::core {

using session::Ledger;
using session::Outlet;
using wireup::Clock;

Striper::Striper(Hub& hub, Endpoint& owner, session::OneSided& one_sided, session::Session& session,
                 std::size_t rails)
    : hub_(hub), one_sided_(one_sided), session_(session) {
    while (lanes_.size() < rails)
        lanes_.emplace_back(hub, owner, wireup::RailNumber(lanes_.size()));
    relinked(false);
}

void Striper::relinked(bool on_same_rail) noexcept {
    for (session::Gauge& gauge : gauges_) {
        on_same_rail ? gauge.resume(Clock::now())
                     : gauge.reset(session_.round_trip(), Clock::now());
    }
}

void Striper::rouse() noexcept {
    for (Lane& lane : lanes_) {
        if (lane.is_up()) hub_.poller.heat(lane);
    }
}

bool Striper::hear(const session::Tally& tally) noexcept {
    if (tally.rail >= lanes_.size()) return false;
    lanes_[tally.rail].hear(tally);
    return true;
}

bool Striper::catch_up(Outlet& main) noexcept {
    take_answers(gauges_, one_sided_.main.ledger);
    for (Lane& lane : lanes_) {
        if (lane.is_up()) take_answers(lane.gauges, lane.ledger());
        if (lane.is_winding_up() && !lane.wind_up(one_sided_.main.ledger, main)) return false;
    }
    return true;
}

bool Striper::is_winding_up() const noexcept {
    return std::any_of(lanes_.begin(), lanes_.end(), std::mem_fn(&Lane::is_winding_up));
}

void Striper::take_answers(Gauges& gauges, Ledger& ledger) noexcept {
    for (std::size_t way = 0; way < gauges.size(); ++way) {
        const std::uint64_t size = std::exchange(ledger.answered[way], 0);
        if (size == 0) continue;
        const session::Seconds took = gauges[way].answered(size, Clock::now());
        if (&gauges != &gauges_) gauges_[way].pass_over(took);
        for (Lane& lane : lanes_) {
            if (&gauges != &lane.gauges) lane.gauges[way].pass_over(took);
        }
    }
}

std::optional<std::uint64_t> Striper::order(const Operation& operation, Outlet& main) noexcept {
    const Transfers::Direction direction = session::direction_of(operation.order);
    std::array<Lane*, wireup::most_rails + 1> links{};
    std::array<session::Bidder, links.size()> bidders{};
    std::size_t count = 0;
    const auto enlist = [&](Lane* lane) {
        links[count] = lane;
        bidders[count++] = {&gauges_of(lane)[std::size_t(direction)], true};
    };
    if (session_.is_resumed()) enlist(nullptr);
    for (Lane& lane : lanes_) {
        if (lane.is_usable()) enlist(&lane);
    }
    if (count == 0) return std::nullopt;
    const std::size_t favourite = session::fastest({bidders.data(), count});
    for (std::size_t i = 0; i < count; ++i) {
        if (i != favourite) try_out(links[i], direction, main);
    }

    const std::uint64_t remaining = operation.order.length - operation.issued;
    while (const auto award = session::award_chunk({bidders.data(), count}, remaining)) {
        Lane* lane = links[award->bidder];
        const wireup::Time now = Clock::now();
        if (with_outlet(lane, main, [&](Ledger& ledger, Outlet& outlet) {
                return one_sided_.origin.order(ledger, outlet, award->size);
            })) {
            gauges_of(lane)[std::size_t(direction)].ordered(award->size, now);
            return lane == nullptr ? 0 : award->size;
        }
        bidders[award->bidder].has_room = false;
    }
    return std::nullopt;
}

void Striper::try_out(Lane* lane, Transfers::Direction direction, Outlet& main) noexcept {
    session::Gauge& gauge = gauges_of(lane)[std::size_t(direction)];
    constexpr std::uint64_t piece = session::filler.size();
    // On the session, messages would wait behind it.
    const std::uint64_t most = lane == nullptr ? piece : session::largest_chunk;
    for (std::uint64_t left = gauge.begin_trial(most); left >= piece; left -= piece) {
        const wireup::Time now = Clock::now();
        if (!with_outlet(lane, main, [&](Ledger& ledger, Outlet& outlet) {
                return session::Origin::order({nullptr, 0, piece, direction, true}, ledger, outlet);
            })) {
            return;
        }
        gauge.ordered(piece, now);
    }
}

bool Striper::retire() noexcept {
    for (Lane& lane : lanes_) lane.drop();
    return std::none_of(lanes_.begin(), lanes_.end(), std::mem_fn(&Lane::owes_tally));
}

void Striper::recall(const Region& region) noexcept {
    for (Lane& lane : lanes_) lane.recall(region);
}

void Striper::fail(Status status) noexcept {
    for (Lane& lane : lanes_) lane.fail(status);
}

}  // namespace ferry::core
