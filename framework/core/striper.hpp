// Spreads one peer's large puts and gets over its session and its lanes. Runs on the data path.
#pragma once

#include <deque>

#include "framework/core/lane.hpp"

namespace ferry::core {

class Striper {
public:
    /// A smaller transfer could not be cut in two chunks that are worth sending.
    static bool wants(const session::Order& order) noexcept {
        return order.length >= std::size_t{64} * 1024;
    }

    Striper(Hub& hub, Endpoint& owner, session::OneSided& one_sided, session::Session& session,
            std::size_t rails);

    Lane& lane(wireup::RailNumber rail) { return lanes_.at(rail); }
    /// The session has a new link.
    void relinked(bool on_same_rail) noexcept;
    /// The peer has begun a large transfer, so its lanes are worth polling.
    void rouse() noexcept;
    /// False if there is no such rail.
    bool hear(const session::Tally& tally) noexcept;

    /// Takes in what has been answered, and winds dropped lanes up. False if the peer has broken
    /// the protocol.
    bool catch_up(session::Outlet& main) noexcept;
    [[nodiscard]] bool is_winding_up() const noexcept;
    /// Orders the next chunk of the origin's next operation. Returns its size if a lane took it, 0
    /// if the session did, and nothing if it has to wait.
    std::optional<std::uint64_t> order(const Operation& operation, session::Outlet& main) noexcept;

    /// Drops every lane. True once the peer is sure to hear of that.
    bool retire() noexcept;
    void recall(const Region& region) noexcept;
    /// The peer has ended. Nothing else may be called afterwards.
    void fail(Status status) noexcept;

private:
    // In these, a null lane stands for the session.
    Gauges& gauges_of(Lane* lane) noexcept { return lane == nullptr ? gauges_ : lane->gauges; }
    template <typename Use>
    bool with_outlet(Lane* lane, session::Outlet& main, Use use) noexcept {
        return lane == nullptr ? use(one_sided_.main.ledger, main) : lane->with_outlet(use);
    }
    void take_answers(Gauges& gauges, session::Ledger& ledger) noexcept;
    void try_out(Lane* lane, Transfers::Direction direction, session::Outlet& main) noexcept;

    Hub& hub_;
    session::OneSided& one_sided_;
    session::Session& session_;
    Gauges gauges_;
    std::deque<Lane> lanes_;  // One for each rail.
};

}  // namespace ferry::core
