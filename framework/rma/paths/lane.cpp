#include "framework/rma/paths/lane.hpp"

namespace ferry::rma {

Lane::Lane(const RmaServices& services, RailNumber rail, std::uint64_t rail_id, bool is_on_fabric)
    : PolledChannel(services.poller, handles_messages),
      policy(rail_id, services.local_ranks, is_on_fabric),
      services_(services),
      rail_(rail) {
    has_session = true;
    poll_is_syscall = !is_on_fabric;
}

// The peer uses a lane only once it has heard from this end, so a refusal needs no LaneClose.
void Lane::adopt(std::unique_ptr<Stream> stream, Generation number, Origin& origin) {
    if (!stream || state_ != State::free || number <= newest_)
        return services_.observer.on_lane_ended({rail_, number}, {});
    rma_link_ = std::make_unique<RmaLinkState>(origin, services_.regions, services_.peer);
    session_ = std::make_unique<session::Session>(session::Session::Options());
    channel_ = session_.get();
    estimators = {};
    for (RateEstimator& estimator : estimators) estimator.reset(stream->round_trip(), {});
    stream->attach(*this);
    session_->attach_stream(std::move(stream));
    number_ = newest_ = number;
    peer_close_.reset();
    faulty_ = has_reported_working_ = false;
    error_ = {};
    state_ = State::up;
    poller_.on_linked(*this);
}

void Lane::drop() noexcept {
    if (!is_up()) return;
    const auto [packet, placed] = session_->half_received();
    our_close_ = {.rail = rail_,
                  .lane = number_,
                  .requests_received = rma_link_->target.requests_received(),
                  .nak_bitmap = rma_link_->target.nak_bitmap(),
                  .placed = decode<RmaRequest>(packet) ? placed : 0};
    poller_.epoll_remove(*this);
    rma_link_->interrupt_rdma(rdma());
    channel_ = nullptr;
    session_.reset();
    state_ = State::dropped;
}

void Lane::on_peer_close(const LaneClose& lane_close) noexcept {
    newest_ = std::max(newest_, lane_close.lane);
    if (lane_close.lane != number_ || peer_close_) return;
    peer_close_ = lane_close;
    drop();
}

bool Lane::recover(InflightQueue& main, TxBatch& batch) noexcept {
    if (our_close_ && !batch.post(bytes_of(*our_close_), {})) return true;
    our_close_.reset();
    if (rma_link_->has_rdma_in_flight() && peer_close_) rma_link_->rdma_path->resend(main, batch);
    if (rma_link_->has_rdma_in_flight()) return true;
    for (auto& chunks = inflight().chunks; !chunks.empty(); chunks.pop()) {
        if (!peer_close_) return true;
        InflightQueue::Chunk chunk = chunks.front();
        if (peer_close_->requests_received > chunks.pushed()) return false;
        if (chunk.operation == nullptr) continue;

        // A get is requested again, and so is a refused put, whose status was lost with the lane.
        if (is_oldest_put_written()) {
            rma_link_->origin.complete_chunk(chunk, FERRY_DONE);
            continue;
        }
        if (chunk.direction == RmaTransport::Direction::out &&
            chunks.popped() == peer_close_->requests_received) {
            if (peer_close_->placed > chunk.size) return false;
            chunk.at += peer_close_->placed;
            chunk.size -= peer_close_->placed;
        }
        chunk.measured = false;
        if (!Origin::issue(chunk, main, batch)) return true;
    }
    rma_link_.reset();
    state_ = State::recovered;
    wake();
    return true;
}

// Whether the oldest chunk in flight is of a put that the peer's LaneClose reports as written.
bool Lane::is_oldest_put_written() noexcept {
    auto& chunks = inflight().chunks;
    if (!peer_close_ || chunks.front().direction != RmaTransport::Direction::out) return false;
    const std::uint64_t later = peer_close_->requests_received - chunks.popped() - 1;
    return later < default_max_in_flight && (peer_close_->nak_bitmap >> later & 1) == 0;
}

void Lane::fail_all(Status status) noexcept {
    drop();
    while (rma_link_ && !inflight().chunks.empty()) {
        const Status result = is_oldest_put_written() ? FERRY_DONE : status;
        rma_link_->origin.complete_chunk(inflight().chunks.pop(), result);
    }
    if (rma_link_ && rma_link_->rdma_path) rma_link_->rdma_path->fail_all(status);
    rma_link_.reset();
    our_close_.reset();
    state_ = State::free;
}

void Lane::stop_using(const Region& region) noexcept {
    if (!is_up()) return;
    session_->rma_transport()->stop_using(&region, region.bytes());
    wake();
}

bool Lane::poll() {
    if (state_ == State::recovered) {
        services_.observer.on_lane_ended({rail_, number_}, error_);
        state_ = State::free;
    }
    if (!is_up()) return false;
    bool moved = session_->poll(*this);
    if (rma_link_->rdma_path) moved |= rma_link_->rdma_path->collect(*rdma());
    if (is_usable() && !std::exchange(has_reported_working_, true))
        services_.observer.on_lane_works({rail_, number_});
    if (faulty_ || session_->broken()) {
        if (session_->broken()) error_ = session_->broken()->error;
        drop();
        moved = true;
    }
    moved |= send_replies();
    if (moved) services_.observer.on_lane_activity();
    return moved;
}

WaitFor Lane::arm() noexcept {
    if (state_ == State::recovered || send_replies()) return WaitFor::nothing;
    return is_up() ? session_->arm(*this) : WaitFor::readable;
}

std::byte* Lane::rx_buffer_for(Bytes packet, std::size_t size, std::size_t packets_ahead) noexcept {
    return faulty_ ? nullptr : rma_link_->rx_buffer_for(packet, size, packets_ahead);
}

void Lane::rx_done(Bytes packet, bool payload_copied) noexcept {
    faulty_ =
        faulty_ || !rma_link_->handle_packet(packet, payload_copied, *session_->rma_transport());
    send_replies();
}

bool Lane::send_replies() noexcept {
    return is_up() && with_batch([](RmaLinkState& link, TxBatch& batch) {
               while (link.target.send_one(batch)) {
               }
               return batch.posted;
           });
}

}  // namespace ferry::rma
