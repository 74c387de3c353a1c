// An extra link to a peer, on a rail of its own. It carries only chunks of large puts and gets.
// Runs on the data path.
//
// A lane is never resumed, so it cannot hold a peer up or end it. When one end drops it, that end
// closes it and then sends a Tally over the session, and the other end does likewise. No late byte
// can land after that, and each end orders over the session whatever its peer has not taken.
#pragma once

#include "framework/rma/paths/rate_estimator.hpp"
#include "framework/rma/rma_host.hpp"
#include "framework/rma/rma_link.hpp"
#include "framework/session/session.hpp"

namespace ferry::rma {

/// By direction.
using RateEstimators = std::array<RateEstimator, 2>;

class Lane final : public poll::Polled, Receiver, Waker {
public:
    Lane(const RmaHost& host, RailNumber rail);

    /// Lets the link go, if the lane is not free for it.
    void adopt(std::unique_ptr<Stream> stream, Generation number, Origin& origin);
    void drop() noexcept;
    void on_close_ack(const LaneCloseAck& close_ack) noexcept;
    /// After a drop, does as much of the rest as the session has room for. False if the peer's
    /// tally cannot be true.
    bool wind_up(InflightQueue& main, TxBatch& batch) noexcept;
    void fail(Status status) noexcept;
    void revoke(const Region& region) noexcept;

    /// Both ends hold it, so it can be given chunks.
    [[nodiscard]] bool is_usable() const noexcept {
        return state_ == State::up && session_->is_resumed();
    }
    [[nodiscard]] bool is_up() const noexcept { return state_ == State::up; }
    [[nodiscard]] bool is_winding_up() const noexcept { return state_ == State::dropped; }
    [[nodiscard]] bool owes_close_ack() const noexcept { return ours_.has_value(); }

    /// For a lane that is up: returns `use(ledger, outlet)`, and sees to what that has posted.
    template <typename Use>
    bool with_batch(Use use) noexcept {
        TxBatch batch{*session_->rma_transport()};
        const bool result = use(rma_link_->inflight, batch);
        if (batch.batched) host_.poller.mark_batch();
        if (batch.posted) host_.poller.heat(*this);
        return result;
    }
    [[nodiscard]] InflightQueue& inflight() noexcept { return rma_link_->inflight; }

    bool poll() override;
    void flush(bool by_timer) noexcept override;
    WaitFor arm() noexcept override;
    void on_readable() noexcept override {
        if (is_up()) session_->on_readable();
    }
    bool housekeeping() override { return is_up() && session_->housekeeping(); }
    [[nodiscard]] bool has_session() const noexcept override { return true; }
    [[nodiscard]] bool polls_a_socket() const noexcept override { return true; }
    [[nodiscard]] bool has_messages() const noexcept override { return false; }
    [[nodiscard]] int descriptor() const noexcept override {
        return is_up() ? session_->descriptor() : -1;
    }

    RateEstimators estimators;

private:
    enum class State {
        free,
        up,
        dropped,  // Tallies are being exchanged, and chunks moved.
        spent,    // Wire-up has yet to be told.
    };

    void deliver(Tag /*tag*/, Bytes /*message*/) noexcept override {}
    std::byte* rx_buffer_for(Bytes packet, std::size_t size, std::size_t ahead) noexcept override;
    void rx_done(Bytes packet, bool intact) noexcept override;
    void ended(std::error_code /*error*/) noexcept override { faulty_ = true; }
    void wake() noexcept override { host_.poller.heat(*this); }

    [[nodiscard]] bool has_first_landed() noexcept;
    bool send_replies() noexcept;

    static constexpr bool takes_none = false;

    const RmaHost& host_;
    RailNumber rail_;
    State state_ = State::free;
    Generation number_ = 0;
    Generation newest_ = 0;  // That either end has held.
    std::unique_ptr<session::Session> session_;
    std::unique_ptr<RmaLink> rma_link_;
    std::optional<LaneCloseAck> ours_;
    std::optional<LaneCloseAck> theirs_;
    bool faulty_ = false;
    bool stalled_ = false;
};

}  // namespace ferry::rma
