// One peer, as the data path sees it: its channel, its queued sends and its life cycle. One-sided
// work is in RmaEndpoint, and reconnection in ReconnectingSession. Every method needs the worker's
// lock.
#pragma once

#include "framework/rma/rma_endpoint.hpp"
#include "framework/worker/reconnecting_session.hpp"
#include "framework/worker/upper_layer.hpp"

struct ferry_endpoint {};

namespace ferry::worker {

class Endpoint final : public ferry_endpoint, public poll::PolledChannel, rma::LaneObserver {
public:
    Endpoint(WorkerState& worker_state, Name name)
        : PolledChannel(worker_state.poller, worker_state.dispatcher.allowed()),
          worker_state_(worker_state),
          lock_(worker_state.lock),
          name_(std::move(name)) {}

    [[nodiscard]] poll::BiasedLock& lock() const noexcept { return lock_; }
    [[nodiscard]] rma::RegionOwner& region_owner() const noexcept {
        return worker_state_.region_owner;
    }
    [[nodiscard]] const Name& name() const noexcept { return name_; }
    [[nodiscard]] const ferry_counters& counters() const noexcept { return counters_; }
    [[nodiscard]] bool has_pending() const noexcept {
        return !queue_.empty() || send_block_ != SendBlock::none || (rma_ && !rma_->is_idle());
    }

    /// This rank's ports by which the peer's RDMA arrives.
    [[nodiscard]] PortMask rdma_ports() const noexcept {
        const Rdma* rdma = session_ ? session_->channel().rdma() : nullptr;
        if (rdma == nullptr) return 0;
        return PortMask(1U << rdma->ports().ours | (rma_ ? rma_->lane_ports() : 0));
    }

    // For the worker, when descriptors or queue pairs are short.
    /// Null unless it has a stream that is not about to close for good.
    [[nodiscard]] ReconnectingSession* linked_session() const noexcept {
        return state_ == State::open && session_ && session_->channel().has_stream()
                   ? session_.get()
                   : nullptr;
    }
    void suspend() noexcept;

    // For the application.
    Status connect();
    Status send(Tag tag, Bytes header, Bytes payload) noexcept {
        if (can_send_now() && send_on_channel(tag, header, payload) != Sent::no_room) [[likely]]
            return FERRY_DONE;
        return refuse_send();
    }
    /// Queues the send and returns FERRY_POSTED, where the other would return FERRY_AGAIN.
    Status send(Tag tag, Bytes header, Bytes payload, ferry_request& request) noexcept;
    /// `fill(std::byte*)` writes up to `size` bytes, and returns how many.
    template <typename Fill>
    Status send_packed(Tag tag, std::size_t size, Fill fill) noexcept {
        if (can_send_now() && try_send_packed(tag, size, fill) != Sent::no_room) return FERRY_DONE;
        return refuse_send();
    }
    /// A put, get or atomic.
    Status start(const rma::RmaRequest& params, std::byte* local, ferry_request& request,
                 const rma::KeyFields& key);
    Status start_flush(ferry_request& request);
    /// Returns once no link to the peer uses the region's memory.
    void stop_using(const rma::Region& region) noexcept;
    void close();
    void abandon() { give_up(make_error_code(std::errc::operation_canceled)); }
    /// Ends the endpoint because the context has lost a system resource that it needs.
    void disconnect_after_context_failure();

    // For the upper layers, each of which keeps its own messages in order.
    [[nodiscard]] UpperLayer* upper_layer(std::size_t number) const noexcept {
        return upper_layers_[number].get();
    }
    void set_upper_layer(std::size_t number, std::unique_ptr<UpperLayer> layer) noexcept {
        upper_layers_[number] = std::move(layer);
    }
    /// FERRY_DONE, or the error that has ended it. Its last messages may be still to come.
    [[nodiscard]] Status status() const noexcept { return status_; }
    [[nodiscard]] bool has_ended() const noexcept { return state_ == State::ended; }
    /// While the context closes, only a backlog may still be sent.
    [[nodiscard]] bool is_open() const noexcept {
        return state_ == State::open ||
               (state_ == State::closing && send_block_ != SendBlock::none);
    }
    Sent try_send(Tag tag, Bytes header, Bytes payload) noexcept {
        return is_open() ? send_on_channel(tag, header, payload) : Sent::no_room;
    }
    template <typename Fill>
    Sent try_send_packed(Tag tag, std::size_t size, Fill fill) noexcept {
        std::byte* room = is_open() ? channel_->reserve(size) : nullptr;
        if (room == nullptr) return Sent::no_room;
        size = fill(room);
        const bool batched = channel_->commit(tag, size);
        count_sent(size, batched);
        return batched ? Sent::batched : Sent::yes;
    }
    /// As in Channel. With several rails, a long payload is left to a get, which can be striped.
    unsigned pipeline_depth(std::size_t size) noexcept {
        const bool may_stripe = session_ && session_->info().rails.for_striping != 0;
        return is_open() && !may_stripe ? channel_->pipeline_depth(size) : 1;
    }
    /// For a send that cannot go now. Returns FERRY_AGAIN, or the reason why it never will.
    [[gnu::noinline]] Status refuse_send() noexcept;
    /// Has UpperLayer::send_pending() called after each poll, until none is left.
    void await_room() noexcept;
    /// Ends the endpoint, because the peer has broken a protocol or memory has run out.
    [[gnu::cold]] void abort(std::errc error) noexcept;

    // Events from the connection manager.
    void on_event(wireup::CmEvent::Linked linked);
    void on_event(wireup::CmEvent::LaneEstablished made);
    void on_event(wireup::CmEvent::ReconnectFailed /*event*/);
    void on_event(wireup::CmEvent::Ended ended);
    void on_event(wireup::CmEvent::Retried /*event*/) noexcept { ++counters_.retries; }
    void on_event(wireup::CmEvent::Rejected /*event*/) noexcept { ++counters_.refused; }

    // For the poller.
    bool poll() override {
        if (channel_ == nullptr) return false;
        const bool moved = channel_->poll(*this);
        if (session_) session_->limit_buffers();
        return is_on_fast_path() ? moved : progress_slow_path(moved);
    }
    [[nodiscard]] bool has_messages() const noexcept override {
        return PolledChannel::has_messages() || send_block_ == SendBlock::until_callbacks_may_run;
    }
    WaitFor arm() noexcept override;
    bool housekeeping() override;
    [[nodiscard]] int descriptor() const noexcept override {
        return state_ == State::draining ? -1 : PolledChannel::descriptor();
    }

private:
    enum class State {
        idle,
        connecting,
        open,      // Also while a session is between links.
        closing,   // Sends that were queued go out, and then the channel closes.
        ending,    // The channel has reported its end, within the poll that is under way.
        draining,  // It has ended, and messages that came before are still to be delivered.
        ended,
    };

    struct QueuedSend : poll::Operation {
        Tag tag;
        Bytes header;
        Bytes payload;
    };

    [[nodiscard]] bool can_send_now() const noexcept {
        return state_ == State::open && queue_.empty();
    }
    [[nodiscard]] bool is_on_fast_path() const noexcept {
        return can_send_now() && !refused_a_send_ && send_block_ == SendBlock::none &&
               !(rma_ && rma_->has_work()) && !is_broken() && !is_suspended();
    }
    [[nodiscard]] bool is_broken() const noexcept {
        return session_ && session_->channel().broken();
    }

    [[nodiscard]] bool is_suspended() const noexcept {
        return session_ && session_->channel().is_suspended();
    }

    Sent send_on_channel(Tag tag, Bytes header, Bytes payload) noexcept {
        const std::size_t size = header.size() + payload.size();
        const Sent sent = channel_->send(tag, header, payload);
        if (sent != Sent::no_room) count_sent(size, sent == Sent::batched);
        return sent;
    }
    void count_sent(std::size_t size, bool batched) noexcept {
        if (batched) poller_.mark_batch();
        ++counters_.messages_sent;
        counters_.bytes_sent += size;
        wake();
    }

    void deliver(Tag tag, Bytes message) noexcept override;
    std::byte* rx_buffer_for(Bytes packet, std::size_t size,
                             std::size_t packets_ahead) noexcept override;
    void rx_done(Bytes packet, bool payload_copied) noexcept override;
    void ended(std::error_code error) noexcept override;

    void on_lanes_wanted(RailMask rails) override { session_->check_rails(rails); }
    void on_lane_activity() noexcept override;
    void on_lane_works(LaneName lane) override {
        worker_state_.commands.post({name_, wireup::CmCommand::LaneWorks{lane}});
    }
    void on_lane_ended(LaneName lane, std::error_code error) override {
        worker_state_.commands.post({name_, wireup::CmCommand::LaneEnded{lane, error}});
    }

    Status ensure_connecting();
    [[gnu::noinline]] bool progress_slow_path(bool moved);
    bool send_queued() noexcept;
    bool send_pending() noexcept;
    void set_send_block(SendBlock block) noexcept;
    rma::RmaEndpoint* rma_endpoint() noexcept;
    [[gnu::noinline]] Status prepare_rma();
    Status send_if_posted(Status status) noexcept;
    [[gnu::noinline]] bool send_packets() noexcept;
    void attach_rma(bool on_same_rail) noexcept;
    void drop_link();
    [[nodiscard]] bool must_resume() const noexcept;
    void detach() noexcept;
    void give_up(std::error_code reason);
    void disconnect_after_channel_end();
    void disconnect(Status status, help::Text why, std::optional<Duration> tried_for = {});
    void finish_draining();
    void log_reason();
    void enter(State state) noexcept;

    WorkerState& worker_state_;
    poll::BiasedLock& lock_;
    State state_ = State::idle;
    poll::OperationQueue<QueuedSend> queue_;
    std::unique_ptr<ReconnectingSession>
        session_;  // The channel is its session, or else `own_channel_`.
    std::unique_ptr<Channel> own_channel_;
    std::unique_ptr<rma::RmaEndpoint> rma_;  // Made when it is first needed.
    std::array<std::unique_ptr<UpperLayer>, max_upper_layers> upper_layers_;
    ferry_counters counters_{.component = ""};
    SendBlock send_block_ = SendBlock::none;  // Of all the upper layers.
    bool refused_a_send_ = false;
    bool needs_slow_path_ = false;  // Something outside its own poll may have given it work.
    bool wanted_ = false;           // The application has asked for a connection.

    Name name_;
    help::Text description_;
    std::string host_;
    std::error_code channel_error_;
    Status status_ = FERRY_DONE;
    help::Text reason_;
    bool has_logged_reason_ = false;
};

}  // namespace ferry::worker
