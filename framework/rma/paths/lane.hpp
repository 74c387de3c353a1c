// An extra link to a peer on another rail, for chunks of large puts and gets. Needs the worker's
// lock.
//
// A lane is never resumed, so its failure cannot stall or end the endpoint. The end that drops it
// closes the stream and then sends a LaneClose over the session, and the other end does the
// same. No late byte can land after that, and each end resends over the session what its peer has
// not received.
#pragma once

#include "framework/rma/paths/rail_policy.hpp"
#include "framework/rma/paths/rate_estimator.hpp"
#include "framework/rma/rma_link.hpp"
#include "framework/rma/rma_services.hpp"
#include "framework/session/session.hpp"

namespace ferry::rma {

/// Indexed by RmaTransport::Direction.
using RateEstimators = std::array<RateEstimator, 2>;

class Lane final : public poll::PolledChannel {
public:
    Lane(const RmaServices& services, RailNumber rail, std::uint64_t rail_id,
         bool is_on_fabric = false);

    /// Starts to use the stream. It is closed instead if the lane is busy, or the number is stale.
    void adopt(std::unique_ptr<Stream> stream, Generation number, Origin& origin);
    void drop() noexcept;
    void on_peer_close(const LaneClose& lane_close) noexcept;
    /// After a drop, sends the LaneClose and resends unfinished chunks, as far as the session
    /// has room. False if the peer's LaneClose is invalid.
    bool recover(InflightQueue& main, TxBatch& batch) noexcept;
    void fail_all(Status status) noexcept;
    void stop_using(const Region& region) noexcept;

    [[nodiscard]] RailNumber rail() const noexcept { return rail_; }
    [[nodiscard]] Rdma* rdma() const noexcept { return is_up() ? session_->rdma() : nullptr; }
    /// Both ends have adopted the stream, so it can be given chunks.
    [[nodiscard]] bool is_usable() const noexcept {
        return state_ == State::up && session_->is_resumed();
    }
    [[nodiscard]] bool is_up() const noexcept { return state_ == State::up; }
    [[nodiscard]] bool is_recovering() const noexcept { return state_ == State::dropped; }
    [[nodiscard]] bool owes_lane_close() const noexcept { return our_close_.has_value(); }

    /// For a lane that is up: returns `use(link, batch)`, and has what that posts written.
    template <typename Use>
    bool with_batch(Use use) noexcept {
        TxBatch batch{*session_->rma_transport()};
        const bool result = use(*rma_link_, batch);
        if (batch.batched) poller_.mark_batch();
        if (batch.posted) wake();
        return result;
    }
    [[nodiscard]] InflightQueue& inflight() noexcept { return rma_link_->inflight; }

    bool poll() override;
    WaitFor arm() noexcept override;
    bool housekeeping() override { return is_up() && session_->housekeeping(); }

    RateEstimators estimators;
    RailPolicy policy;

private:
    enum class State {
        free,
        up,
        dropped,    // LaneClose packets are being exchanged, and chunks resent.
        recovered,  // The connection manager has yet to be told.
    };

    void deliver(Tag /*tag*/, Bytes /*message*/) noexcept override {}
    std::byte* rx_buffer_for(Bytes packet, std::size_t size,
                             std::size_t packets_ahead) noexcept override;
    void rx_done(Bytes packet, bool payload_copied) noexcept override;
    void ended(std::error_code /*error*/) noexcept override { faulty_ = true; }

    [[nodiscard]] bool is_oldest_put_written() noexcept;
    bool send_replies() noexcept;

    static constexpr bool handles_messages = false;

    const RmaServices& services_;
    RailNumber rail_;
    State state_ = State::free;
    Generation number_ = 0;
    Generation newest_ = 0;  // The highest number that either end has used.
    std::unique_ptr<session::Session> session_;
    std::unique_ptr<RmaLinkState> rma_link_;
    std::optional<LaneClose> our_close_;
    std::optional<LaneClose> peer_close_;
    bool faulty_ = false;
    std::error_code error_;
    bool has_reported_working_ = false;
};

}  // namespace ferry::rma
