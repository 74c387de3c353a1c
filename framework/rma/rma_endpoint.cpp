#include "framework/rma/rma_endpoint.hpp"

#include <sched.h>

namespace ferry::rma {

Status RmaEndpoint::start(const RmaRequest& request, std::byte* local, const KeyFields& key,
                          ferry_request& handle) noexcept {
    ++services_.counters.operations;
    services_.counters.operation_bytes += request.length;
    if (const auto status = apply_locally(request, local)) return *status;
    origin_.start(
        services_.dispatcher.begin<Operation>(handle, request, local, key.locate(request)));
    return FERRY_POSTED;
}

// For a region that this process can address: its own, or one that it has mapped.
std::optional<Status> RmaEndpoint::apply_locally(const RmaRequest& request,
                                                 std::byte* local) noexcept {
    if (channel_info_.channel == nullptr || transport_ != nullptr)
        return request.wants_mapping != 0 ? origin_.mappings().apply(request, local) : std::nullopt;
    if (request.kind == RmaRequest::Kind::probe) return FERRY_DONE;
    const Region* region = services_.regions.find(request.region);
    if (region == nullptr) return FERRY_BAD_KEY;
    return check_and_apply(request, region->bytes(), region->rights(), local);
}

Status RmaEndpoint::start_flush(ferry_request& handle) noexcept {
    if (is_idle() && !services_.dispatcher.holds_requests()) return FERRY_DONE;
    auto& flush =
        services_.dispatcher.begin<Operation>(handle, RmaRequest{.kind = RmaRequest::Kind::flush});
    // With nothing pending, it only has to follow the completions that have not yet run.
    is_idle() ? services_.dispatcher.complete(flush, FERRY_DONE) : origin_.start(flush);
    return FERRY_POSTED;
}

void RmaEndpoint::stop_using(const Region& region, RmaTransport& transport) noexcept {
    if (striper_) striper_->stop_using(region);
    while (!transport.stop_using(&region, region.bytes())) sched_yield();
}

void RmaEndpoint::rx_done(Bytes packet, bool payload_copied) noexcept {
    if (const auto lane_close = decode<LaneClose>(packet)) {
        has_failed_ |= !start_striping() || !striper_->on_peer_close(*lane_close);
        return;
    }
    // The target asks for lanes too, since it may be the only end that can dial.
    const auto request = stripes() ? decode<RmaRequest>(packet) : std::nullopt;
    if (request && Striper::wants(*request) && start_striping())
        striper_->on_peer_request(request->rails);
    has_failed_ |= !main_.handle_packet(packet, payload_copied, *transport_);
    if (channel_info_.session == nullptr)
        services_.counters.limitation = channel_info_.channel->limitation();
}

[[gnu::flatten]] bool RmaEndpoint::send_packets() noexcept {
    if (transport_ == nullptr || has_failed_ || !(striper_ || has_output())) return false;
    TxBatch batch{*transport_};
    bool moved = false;
    if (RdmaPath* path = main_.rdma_path.get()) {
        Rdma* link = rdma();
        if (link != nullptr) moved = path->collect(*link);
        // To have heard the peer on a newer link proves that it has destroyed the old one.
        if (channel_info_.session->is_resumed()) path->resend(main_.inflight, batch);
        services_.counters.limitation = link != nullptr ? path->limitation() : nullptr;
    }
    has_failed_ = striper_ && !striper_->update(batch);
    // Requests and replies alternate, so that a stream of either cannot hold the other up.
    while (true) {
        if (send_one(request_is_next_, batch, moved)) {
            request_is_next_ = !request_is_next_;
        } else if (!send_one(!request_is_next_, batch, moved)) {
            break;
        }
    }
    if (batch.batched) services_.poller.mark_batch();
    return batch.posted || moved;
}

bool RmaEndpoint::send_one(bool is_request, TxBatch& batch, bool& moved) noexcept {
    if (!is_request) return main_.target.send_one(batch);
    Operation* operation = origin_.next();
    return operation != nullptr && issue_next_chunk(*operation, batch, moved);
}

// The one place where a chunk's link is chosen. False if the chunk must wait for room. `moved` is
// set if it has gone by a lane.
bool RmaEndpoint::issue_next_chunk(Operation& operation, TxBatch& batch, bool& moved) noexcept {
    if (operation.is_validating()) return origin_.issue(main_.inflight, batch);
    if (stripes() && Striper::wants(operation.request) && start_striping()) {
        const auto striped = striper_->issue(operation, batch);
        services_.counters.striped_bytes += striped.value_or(0);
        moved |= striped > 0;
        return striped.has_value();
    }
    return main_.issue(operation, operation.remote.ports != 0 ? rdma() : nullptr, batch);
}

// False if there is nothing to stripe over, or no memory for it.
bool RmaEndpoint::start_striping() noexcept try {
    if (striper_ || channel_info_.rails.count == 0) return bool(striper_);
    striper_ =
        std::make_unique<Striper>(services_, main_, *channel_info_.session, channel_info_.rails);
    return true;
} catch (const std::bad_alloc&) {
    return false;
}

void RmaEndpoint::attach(const ChannelInfo& link, bool on_same_rail) noexcept {
    channel_info_ = link;
    transport_ = link.channel->rma_transport();
    if (link.session != nullptr) main_.inflight.limit = max_in_flight;
    if (striper_) striper_->relinked(link.rails, on_same_rail);
}

void RmaEndpoint::adopt_lane(std::unique_ptr<Stream> stream, LaneName lane) {
    if (!start_striping()) return;
    ++services_.counters.extra_links;
    striper_->lane(lane.rail).adopt(std::move(stream), lane.number, origin_);
}

// The striper stays, since the poller may still list its lanes.
void RmaEndpoint::fail_all(Status status) noexcept {
    if (striper_) striper_->fail_all(status);
    while (!main_.inflight.chunks.empty())
        origin_.complete_chunk(main_.inflight.chunks.pop(), status);
    if (main_.rdma_path) main_.rdma_path->fail_all(status);
    origin_.fail_waiting(status);
    origin_.mappings() = {};
    channel_info_ = {};
    transport_ = nullptr;
}

}  // namespace ferry::rma
