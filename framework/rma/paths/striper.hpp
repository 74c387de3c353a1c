// Stripes one peer's large puts and gets over its session and its lanes. Needs the worker's lock.
#pragma once

#include <deque>

#include "framework/rma/paths/lane.hpp"

namespace ferry::rma {

class Striper {
public:
    /// A smaller transfer cannot be split into two chunks that are worth sending.
    static bool wants(const RmaRequest& request) noexcept {
        return request.length >= std::size_t{64} * 1024;
    }

    Striper(const RmaServices& services, RmaLinkState& main, session::Session& session,
            const RailSet& rails);

    Lane& lane(RailNumber rail) { return lanes_.at(rail); }
    /// The session has a new link.
    void relinked(const RailSet& rails, bool on_same_rail) noexcept;
    /// The peer has begun a large transfer, for which it wants lanes on these rails.
    [[gnu::noinline]] void on_peer_request(RailMask rails) noexcept;
    /// The rails on which either end has wanted a lane.
    [[nodiscard]] RailMask wanted_lanes() const noexcept { return wanted_lanes_; }
    /// This rank's ports that the lanes use.
    [[nodiscard]] PortMask ports() const noexcept;
    /// As in Polled.
    bool housekeeping() noexcept;
    /// False if there is no such rail.
    bool on_peer_close(const LaneClose& lane_close) noexcept;

    /// Updates the rate estimates from the replies so far, and continues the recovery of dropped
    /// lanes. False on a protocol error.
    [[gnu::noinline]] bool update(TxBatch& main) noexcept;
    [[nodiscard]] bool is_recovering() const noexcept;
    /// Issues the next chunk of the origin's next operation. Returns its size if a lane took it, 0
    /// if the session did, and nothing if it has to wait.
    [[gnu::noinline]] std::optional<std::uint64_t> issue(Operation& operation,
                                                         TxBatch& main) noexcept;

    /// Drops every lane. True once every LaneClose has been posted to the session.
    bool close_lanes() noexcept;
    void stop_using(const Region& region) noexcept;
    /// The peer has ended. The session must not be used afterwards, and no lane is up.
    void fail_all(Status status) noexcept;

private:
    // In these, a null lane stands for the session.
    RateEstimators& estimators_of(Lane* lane) noexcept {
        return lane == nullptr ? estimators_ : lane->estimators;
    }
    template <typename Use>
    bool with_batch(Lane* lane, TxBatch& main, Use use) noexcept {
        return lane == nullptr ? use(main_, main) : lane->with_batch(use);
    }
    void record_completed(RateEstimators& estimators, InflightQueue& inflight) noexcept;
    [[nodiscard]] Rdma* rdma_of(const Lane* lane) const noexcept {
        return lane == nullptr ? session_.rdma() : lane->rdma();
    }
    [[nodiscard]] bool can_use_rdma(const Lane* lane, const Operation& operation) const noexcept;
    RailMask update_policies() noexcept;
    void want_lanes(RailMask rails) noexcept;
    bool is_candidate(Lane& lane, RmaTransport::Direction direction, TxBatch& main) noexcept;
    void probe_link(Lane* lane, RmaTransport::Direction direction, TxBatch& main) noexcept;

    LaneObserver& observer_;
    RmaLinkState& main_;
    session::Session& session_;
    RateEstimators estimators_;
    std::deque<Lane> lanes_;  // One for each rail.
    RailNumber main_rail_ = no_rail;
    RailMask for_striping_ = 0;
    RailMask wanted_lanes_ = 0;
};

}  // namespace ferry::rma
