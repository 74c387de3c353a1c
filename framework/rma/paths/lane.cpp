#include "framework/rma/paths/lane.hpp"

namespace ferry::rma {

Lane::Lane(const RmaServices& services, RailNumber rail)
    : PolledChannel(services.poller, takes_none), services_(services), rail_(rail) {
    has_session = poll_is_syscall = true;
}

// The peer uses a lane only once it has heard from this end, so a refusal needs no LaneCloseAck.
void Lane::adopt(std::unique_ptr<Stream> stream, Generation number, Origin& origin) {
    if (!stream || state_ != State::free || number <= newest_)
        return services_.observer.on_lane_ended({rail_, number}, false);
    rma_link_ = std::make_unique<RmaLink>(origin, services_.regions, services_.peer);
    session_ = std::make_unique<session::Session>();
    channel_ = session_.get();
    estimators = {};
    for (RateEstimator& estimator : estimators) estimator.reset(stream->round_trip(), {});
    stream->attach(*this);
    session_->attach(std::move(stream));
    number_ = newest_ = number;
    peer_ack_.reset();
    faulty_ = stalled_ = false;
    state_ = State::up;
    wake();
}

void Lane::drop() noexcept {
    if (!is_up()) return;
    const auto [packet, placed] = session_->half_received();
    our_ack_ = {.rail = rail_,
                .lane = number_,
                .taken = rma_link_->target.taken(),
                .refusals = rma_link_->target.refusals(),
                .placed = decode<RmaRequest>(packet) ? placed : 0};
    poller_.unwatch(*this);
    channel_ = nullptr;
    session_.reset();
    state_ = State::dropped;
}

void Lane::on_close_ack(const LaneCloseAck& close_ack) noexcept {
    newest_ = std::max(newest_, close_ack.lane);
    if (close_ack.lane != number_ || peer_ack_) return;
    peer_ack_ = close_ack;
    drop();
}

bool Lane::recover(InflightQueue& main, TxBatch& batch) noexcept {
    if (our_ack_ && !batch.post(bytes_of(*our_ack_), {})) return true;
    our_ack_.reset();
    for (auto& chunks = inflight().chunks; !chunks.empty(); chunks.pop()) {
        if (!peer_ack_) return true;
        InflightQueue::Chunk chunk = chunks.front();
        if (peer_ack_->taken > chunks.pushed()) return false;
        if (chunk.operation == nullptr) continue;

        // A get is requested again, and so is a refused put, whose status was lost with the lane.
        if (has_first_landed()) {
            rma_link_->origin.complete_chunk(chunk, FERRY_DONE);
            continue;
        }
        if (chunk.direction == RmaTransport::Direction::out &&
            chunks.popped() == peer_ack_->taken) {
            if (peer_ack_->placed > chunk.size) return false;
            chunk.at += peer_ack_->placed;
            chunk.size -= peer_ack_->placed;
        }
        chunk.measured = false;
        if (!Origin::issue(chunk, main, batch)) return true;
    }
    rma_link_.reset();
    state_ = State::recovered;
    wake();
    return true;
}

// Whether the oldest chunk in flight is of a put that the peer's LaneCloseAck reports as written.
bool Lane::has_first_landed() noexcept {
    auto& chunks = inflight().chunks;
    if (!peer_ack_ || chunks.front().direction != RmaTransport::Direction::out) return false;
    const std::uint64_t later = peer_ack_->taken - chunks.popped() - 1;
    return later < most_in_flight && (peer_ack_->refusals >> later & 1) == 0;
}

void Lane::fail(Status status) noexcept {
    drop();
    while (rma_link_ && !inflight().chunks.empty()) {
        const Status result = has_first_landed() ? FERRY_DONE : status;
        rma_link_->origin.complete_chunk(inflight().chunks.pop(), result);
    }
    rma_link_.reset();
    our_ack_.reset();
    state_ = State::free;
}

void Lane::revoke(const Region& region) noexcept {
    if (!is_up()) return;
    session_->rma_transport()->revoke(&region, region.bytes());
    wake();
}

bool Lane::poll() {
    if (state_ == State::recovered) {
        services_.observer.on_lane_ended({rail_, number_}, stalled_);
        state_ = State::free;
    }
    if (!is_up()) return false;
    bool moved = session_->poll(*this);
    if (faulty_ || session_->broken()) {
        stalled_ = session_->broken() && is_stall(session_->broken()->error);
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

std::byte* Lane::rx_buffer_for(Bytes packet, std::size_t size, std::size_t ahead) noexcept {
    return faulty_ ? nullptr : rma_link_->rx_buffer_for(packet, size, ahead);
}

void Lane::rx_done(Bytes packet, bool intact) noexcept {
    faulty_ = faulty_ || !rma_link_->take(packet, intact, *session_->rma_transport());
    send_replies();
}

bool Lane::send_replies() noexcept {
    return is_up() && with_batch([this](InflightQueue& /*inflight*/, TxBatch& batch) {
               while (rma_link_->target.send_one(batch)) {
               }
               return batch.posted;
           });
}

}  // namespace ferry::rma
