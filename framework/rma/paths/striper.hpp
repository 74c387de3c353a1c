// Spreads one peer's large puts and gets over its session and its lanes. Runs on the data path.
#pragma once

#include <deque>

#include "framework/rma/paths/lane.hpp"

namespace ferry::rma {

class Striper {
public:
    /// A smaller transfer could not be cut in two chunks that are worth sending.
    static bool wants(const RmaRequest& request) noexcept {
        return request.length >= std::size_t{64} * 1024;
    }

    Striper(const RmaHost& host, RmaLink& main, session::Session& session, std::size_t rails);

    Lane& lane(RailNumber rail) { return lanes_.at(rail); }
    /// The session has a new link.
    void relinked(bool on_same_rail) noexcept;
    /// The peer has begun a large transfer, so its lanes are worth polling.
    void poll_lanes() noexcept;
    /// False if there is no such rail.
    bool on_close_ack(const LaneCloseAck& close_ack) noexcept;

    /// Takes in what has been answered, and winds dropped lanes up. False if the peer has broken
    /// the protocol.
    bool catch_up(TxBatch& main) noexcept;
    [[nodiscard]] bool is_winding_up() const noexcept;
    /// Orders the next chunk of the origin's next operation. Returns its size if a lane took it, 0
    /// if the session did, and nothing if it has to wait.
    std::optional<std::uint64_t> issue(const Operation& operation, TxBatch& main) noexcept;

    /// Drops every lane. True once the peer is sure to hear of that.
    bool retire() noexcept;
    void revoke(const Region& region) noexcept;
    /// The peer has ended. Nothing else may be called afterwards.
    void fail(Status status) noexcept;

private:
    // In these, a null lane stands for the session.
    RateEstimators& estimators_of(Lane* lane) noexcept {
        return lane == nullptr ? estimators_ : lane->estimators;
    }
    template <typename Use>
    bool with_batch(Lane* lane, TxBatch& main, Use use) noexcept {
        return lane == nullptr ? use(main_.inflight, main) : lane->with_batch(use);
    }
    void take_answers(RateEstimators& estimators, InflightQueue& inflight) noexcept;
    void try_out(Lane* lane, RmaTransport::Direction direction, TxBatch& main) noexcept;

    const RmaHost& host_;
    RmaLink& main_;
    session::Session& session_;
    RateEstimators estimators_;
    std::deque<Lane> lanes_;  // One for each rail.
};

}  // namespace ferry::rma
