#include "framework/worker/endpoint.hpp"

namespace ferry::worker {

using wireup::CmCommand;

// An end is reported only after the last message, so that a receiver can wait for either.
Status Endpoint::connect() {
    return state_ == State::draining ? FERRY_DONE : ensure_connecting();
}

Status Endpoint::ensure_connecting() {
    wanted_ = true;
    if (status_ != FERRY_DONE) {
        log_reason();
        worker_state_.log.drain();
        return status_;
    }
    if (worker_state_.closing) return FERRY_CLOSED;
    if (state_ == State::idle) {
        worker_state_.commands.post({name_, CmCommand::Connect{}});
        enter(State::connecting);
    }
    return state_ == State::connecting ? FERRY_AGAIN : FERRY_DONE;
}

Status Endpoint::refuse_send() noexcept try {
    if (const Status status = ensure_connecting(); status < 0) return status;
    refused_a_send_ = true;
    if (channel_) wake();
    return FERRY_AGAIN;
} catch (const std::exception&) {
    return FERRY_NO_RESOURCES;
}

Status Endpoint::send(Tag tag, Bytes header, Bytes payload, ferry_request& request) noexcept {
    if (const Status status = send(tag, header, payload); status != FERRY_AGAIN) return status;
    queue_.push(worker_state_.dispatcher.begin<QueuedSend>(request, tag, header, payload));
    poller_.timer().request();
    return FERRY_POSTED;
}

Status Endpoint::start(const rma::RmaRequest& params, std::byte* local, ferry_request& request,
                       const rma::KeyFields& key) {
    if (state_ != State::open || !rma_ || !wanted_) [[unlikely]] {
        if (const Status status = prepare_rma(); status < 0) return status;
    }
    return send_if_posted(rma_->start(params, local, key, request));
}

Status Endpoint::start_flush(ferry_request& request) {
    if (const Status status = prepare_rma(); status < 0) return status;
    write_batch();
    return send_if_posted(rma_->start_flush(request));
}

Status Endpoint::prepare_rma() {
    const Status status = ensure_connecting();
    return status >= 0 && rma_endpoint() == nullptr ? FERRY_NO_RESOURCES : status;
}

Status Endpoint::send_if_posted(Status status) noexcept {
    if (status != FERRY_POSTED) return status;
    if (channel_ != nullptr) send_packets();
    wake();
    poller_.timer().request();
    return status;
}

void Endpoint::stop_using(const rma::Region& region) noexcept {
    RmaTransport* transport = rma_ && channel_ ? channel_->rma_transport() : nullptr;
    if (transport == nullptr) return;
    rma_->stop_using(region, *transport);
    wake();  // There may be a failed transfer to reply to.
}

void Endpoint::close() {
    if (state_ != State::open) return;
    enter(State::closing);
    wake();
}

void Endpoint::disconnect_after_context_failure() {
    if (state_ != State::idle) give_up(make_error_code(std::errc::state_not_recoverable));
}

// A handler may call this within the channel's poll, so the channel must outlive that poll.
void Endpoint::give_up(std::error_code reason) {
    if (state_ == State::ending || status_ != FERRY_DONE) return;
    has_logged_reason_ = true;  // The caller knows, or has been told.
    if (session_) session_->channel().fail(reason);
    if (rma_) rma_->abandon();
    ended(reason);
    channel_ ? wake() : disconnect_after_channel_end();
}

void Endpoint::on_event(wireup::CmEvent::Linked linked) {
    if (std::visit([](const auto& link) { return link == nullptr; }, linked.link)) {
        return disconnect(FERRY_NO_RESOURCES, help::render("out-of-memory"));
    }
    if (status_ != FERRY_DONE || state_ == State::ending) return;
    drop_link();
    bool on_same_rail = false;
    if (auto* channel = std::get_if<std::unique_ptr<Channel>>(&linked.link)) {
        own_channel_ = std::move(*channel);
        channel_ = own_channel_.get();
        channel_->attach(*this);
    } else {
        if (session_ && !is_suspended()) ++counters_.resumes;
        if (!session_)
            session_ = std::make_unique<ReconnectingSession>(worker_state_, name_, description_);
        on_same_rail = session_->attach(linked, *this);
        channel_ = &session_->channel();
        has_session = true;
        poll_is_syscall = session_->info().capabilities.poll_is_syscall;
    }
    if (rma_) attach_rma(on_same_rail);
    counters_.component = linked.component;
    counters_.limitation = channel_->limitation();
    description_ = std::move(linked.peer);
    host_ = std::move(linked.peer_host);
    if (counters_.limitation != nullptr && worker_state_.log.is_verbose()) {
        worker_state_.log.detail(help::render(
            "link-limited", {{"peer", description_}, {"limitation", counters_.limitation}}));
    }
    enter(worker_state_.closing ? State::closing : State::open);
    poller_.on_linked(*this);
    worker_state_.dispatcher.count_event();
}

void Endpoint::on_event(wireup::CmEvent::LaneEstablished made) {
    if (is_suspended()) return on_lane_ended(made.lane, {});
    if (state_ == State::open && rma_endpoint() != nullptr)
        rma_->adopt_lane(std::move(std::get<std::unique_ptr<Stream>>(made.link)), made.lane);
}

void Endpoint::on_event(wireup::CmEvent::ReconnectFailed /*event*/) {
    if (!session_) return;
    drop_link();
    wake();
}

// A living peer will refer its user to this rank's message, even if this rank has never used it.
void Endpoint::on_event(wireup::CmEvent::Ended ended) {
    host_ = std::move(ended.peer_host);
    disconnect(ended.status, std::move(ended.why), ended.tried_for);
    if (ended.peer_may_live) log_reason();
}

// Closes the session's stream, if it has one, and tells the connection manager how it fared.
void Endpoint::drop_link() {
    if (session_) session_->report_break();
    detach();
}

// The lanes' last packets go before the request, so that they need no new link.
void Endpoint::suspend() noexcept {
    if (rma_) rma_->close_lanes();
    send_packets();
    session_->channel().suspend();
    wake();
}

bool Endpoint::must_resume() const noexcept {
    return is_suspended() && session_->can_resume() &&
           (session_->channel().needs_stream() || (rma_ && !rma_->is_idle()));
}

void Endpoint::detach() noexcept {
    poller_.epoll_remove(*this);
    if (!session_) return;
    if (rma_) rma_->on_link_lost();
    session_->channel().detach_stream();
}

WaitFor Endpoint::arm() noexcept {
    if (takes_messages() && has_messages()) return WaitFor::nothing;
    if (!channel_ || state_ == State::draining) return WaitFor::readable;
    // A send that finds no room makes the channel wake up when there is some.
    if (send_queued() || send_packets() || needs_slow_path_) return WaitFor::nothing;
    if (must_resume()) return WaitFor::nothing;
    return channel_->arm(*this);
}

bool Endpoint::housekeeping() {
    if (!session_) return false;
    const bool measures_rails = rma_ && rma_->housekeeping();
    return session_->housekeeping(rma_ ? rma_->wanted_lanes() : 0, counters_.operations) ||
           measures_rails;
}

void Endpoint::deliver(Tag tag, Bytes message) noexcept {
    ++counters_.messages_received;
    counters_.bytes_received += message.size();
    worker_state_.dispatcher.deliver({this, message.data(), message.size(), tag});
}

std::byte* Endpoint::rx_buffer_for(Bytes packet, std::size_t size,
                                   std::size_t packets_ahead) noexcept {
    const bool accepts = state_ != State::ending && rma_endpoint() != nullptr;
    return accepts ? rma_->rx_buffer_for(packet, size, packets_ahead) : nullptr;
}

[[gnu::flatten]] void Endpoint::rx_done(Bytes packet, bool payload_copied) noexcept {
    if (state_ == State::ending || state_ == State::draining) return;
    if (rma_endpoint() == nullptr) return ended(make_error_code(std::errc::not_enough_memory));
    worker_state_.has_async_rma |= session_ && !takes_messages();
    rma_->rx_done(packet, payload_copied);
    send_packets();
}

void Endpoint::on_lane_activity() noexcept {
    needs_slow_path_ |= state_ != State::open;
    wake();
    send_packets();
}

// Null if memory has run out, or the endpoint has ended.
rma::RmaEndpoint* Endpoint::rma_endpoint() noexcept {
    if (status_ != FERRY_DONE) return nullptr;
    if (rma_) [[likely]]
        return rma_.get();
    rma_ = try_make<rma::RmaEndpoint>(
        rma::RmaServices{worker_state_.poller, worker_state_.dispatcher, worker_state_.regions,
                         *this, this, counters_, worker_state_.session_settings.local_ranks});
    if (rma_ && channel_) attach_rma(false);
    return rma_.get();
}

void Endpoint::attach_rma(bool on_same_rail) noexcept {
    if (!session_) return rma_->attach({channel_}, on_same_rail);
    rma_->attach({channel_, &session_->channel(), session_->info().rails}, on_same_rail);
}

[[gnu::flatten]] bool Endpoint::send_packets() noexcept {
    if (!rma_) return false;
    const bool moved = rma_->send_packets();
    if (rma_->has_failed()) ended(rma_->error());
    return moved;
}

void Endpoint::ended(std::error_code error) noexcept {
    if (state_ == State::ending || state_ == State::draining) return;
    channel_error_ = error;
    needs_slow_path_ = true;
    enter(State::ending);
}

// The slow path after a poll: state changes, broken links, queued sends and RMA packets.
bool Endpoint::progress_slow_path(bool moved) {
    needs_slow_path_ = false;
    if (state_ == State::draining) {
        finish_draining();
        return moved;
    }
    if (state_ == State::ending) {
        // A peer that lives on may be in the middle of copying to or from a caller's buffer.
        RmaTransport* transport = channel_->rma_transport();
        needs_slow_path_ = transport != nullptr && !transport->stop_using_all_memory();
        if (needs_slow_path_) return moved;
        disconnect_after_channel_end();
        return true;
    }
    if (is_broken()) drop_link();
    moved |= send_queued();
    moved |= send_packets();
    if (moved && std::exchange(refused_a_send_, false)) worker_state_.dispatcher.count_event();
    // An internal completion may yet have a message for the peer.
    if (state_ == State::closing && !has_pending() &&
        !worker_state_.dispatcher.has_internal_work()) {
        // LaneClose packets go before the goodbye, so that a put that has landed succeeds.
        const bool lanes_closed = !rma_ || rma_->close_lanes();
        moved |= !lanes_closed && send_packets();
        if (lanes_closed && !(rma_ && rma_->has_output())) channel_->close();
    }
    if (must_resume()) session_->resume();
    return moved;
}

void Endpoint::disconnect_after_channel_end() {
    if (!channel_error_) return disconnect(FERRY_CLOSED, {});
    Status status = FERRY_PEER_LOST;
    const char* topic = "channel-failed";
    if (session::is_local(channel_error_)) {
        const bool is_fault = channel_error_ == std::errc::bad_address;
        status = is_fault ? FERRY_BAD_BUFFER : FERRY_NO_RESOURCES;
        topic = is_fault ? "bad-buffer" : "channel-out-of-memory";
    } else if (channel_error_ == std::errc::state_not_recoverable) {
        status = FERRY_NO_RESOURCES;
        topic = "context-failed";
    } else if (channel_error_ == std::errc::operation_canceled) {
        topic = "peer-abandoned";
    } else if (channel_error_ == std::errc::connection_aborted) {
        topic = "given-up-by-peer";
    } else if (channel_error_ == std::errc::connection_reset && !session_) {
        topic = "peer-died";
    }
    disconnect(status, help::render(topic, {{"peer", description_},
                                            {"component", counters_.component},
                                            {"error", channel_error_.message()}}));
}

bool Endpoint::send_queued() noexcept {
    bool sent = false;
    while (!queue_.empty() && send_on_channel(queue_.front().tag, queue_.front().header,
                                              queue_.front().payload) != Sent::no_room) {
        worker_state_.dispatcher.complete(queue_.pop(), FERRY_DONE);
        sent = true;
    }
    return (send_block_ != SendBlock::none && send_pending()) || sent;
}

bool Endpoint::send_pending() noexcept {
    const std::uint64_t sent_before = counters_.messages_sent;
    SendBlock left = SendBlock::none;
    for (const auto& layer : upper_layers_) {
        if (layer) left = std::max(left, layer->send_pending());
    }
    set_send_block(left);
    return counters_.messages_sent != sent_before || left == SendBlock::none;
}

void Endpoint::set_send_block(SendBlock block) noexcept {
    if (send_block_ != SendBlock::none) --worker_state_.blocked_senders;
    if (block != SendBlock::none) ++worker_state_.blocked_senders;
    send_block_ = block;
}

void Endpoint::await_room() noexcept {
    if (send_block_ != SendBlock::none) return;
    set_send_block(SendBlock::until_room);
    if (channel_ != nullptr) wake();
    poller_.timer().request();
}

void Endpoint::abort(std::errc error) noexcept {
    if (status_ != FERRY_DONE) return;
    ended(make_error_code(error));
    wake();
}

void Endpoint::disconnect(Status status, help::Text why, std::optional<Duration> tried_for) {
    if (status_ != FERRY_DONE) return;
    const bool undelivered = has_pending() || (session_ && session_->channel().has_undelivered());
    // Once this end is closing and the peer has everything, its fate no longer matters.
    status_ = worker_state_.closing && !undelivered ? FERRY_CLOSED : status;
    if (status_ != FERRY_CLOSED) reason_ = std::move(why);
    if (status_ == FERRY_PEER_LOST || status_ == FERRY_UNREACHABLE) {
        worker_state_.log.record({.kind = Event::Kind::peer_lost,
                                  .peer = name_.rank,
                                  .peer_host = host_,
                                  .link = {counters_.component},
                                  .cause = reason_.str(),
                                  .lasted = tried_for});
    }
    if (worker_state_.closing && status_ != FERRY_CLOSED) worker_state_.close_status = status_;
    // The loss of a peer that was never used is not logged, unless the application uses it later.
    if (wanted_ || rma_ || counters_.messages_sent + counters_.messages_received > 0 ||
        has_messages())
        log_reason();

    detach();
    while (!queue_.empty()) worker_state_.dispatcher.complete(queue_.pop(), status_);
    if (rma_) rma_->fail_all(status_);
    enter(State::draining);
    wake();
    worker_state_.commands.post({name_, CmCommand::SessionEnded{status_ == FERRY_CLOSED}});
    finish_draining();
}

void Endpoint::finish_draining() {
    if (PolledChannel::has_messages()) return;
    channel_ = nullptr;
    session_.reset();
    own_channel_.reset();
    enter(State::ended);
    set_send_block(SendBlock::none);
    for (const auto& layer : upper_layers_) {
        if (layer) layer->on_end(status_);
    }
    worker_state_.dispatcher.queue_end_handler(this, status_, reason_.str().c_str());
}

void Endpoint::log_reason() {
    if (!std::exchange(has_logged_reason_, true) && !reason_.empty())
        worker_state_.log.say(reason_);
}

// The one place where the state changes.
void Endpoint::enter(State state) noexcept {
    const auto is_live = [](State each) { return each != State::idle && each != State::ended; };
    if (is_live(state_)) --worker_state_.live_endpoints;
    if (is_live(state)) ++worker_state_.live_endpoints;
    state_ = state;
}

}  // namespace ferry::worker
