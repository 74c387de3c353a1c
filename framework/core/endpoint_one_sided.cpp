// An endpoint's part in one-sided operations: picking the shortest way, and feeding the channel.
#include <sched.h>

#include "framework/core/endpoint.hpp"
#include "framework/session/access.hpp"

namespace ferry::core {

using Kind = session::Order::Kind;

Status Endpoint::start(const session::Order& order, std::byte* local, ferry_request& request,
                       std::optional<session::RemoteAddress> remote) {
    if (const Status status = seek_connection(); status < 0) return status;
    if (one_sided() == nullptr) return FERRY_NO_RESOURCES;
    if (order.kind == Kind::flush) {
        flush(false);
        if (one_sided_->origin.is_idle()) {
            if (!hub_.dispatcher.holds_requests()) return FERRY_DONE;
            hub_.dispatcher.complete(Operation::begin(request), FERRY_DONE);  // After those.
            if (channel_) hub_.poller.heat(*this);
            return FERRY_POSTED;
        }
    } else {
        ++counters_.operations;
        counters_.operation_bytes += order.length;
    }
    if (channel_ && channel_->transfers() == nullptr) {
        const Region* region = hub_.regions.find(order.region);
        if (region == nullptr) return FERRY_BAD_KEY;
        const Status status = session::check_access(order, region->bytes(), region->rights());
        if (status == FERRY_DONE) session::apply(order, region->bytes(), local);
        return status;
    }
    if (order.wants_mapping != 0) {
        if (const auto status = one_sided_->origin.mappings().apply(order, local)) return *status;
    }

    Operation& operation = Operation::begin(request);
    operation.order = order;
    operation.local = local;
    operation.remote = remote;
    one_sided_->origin.start(operation);
    if (channel_) hub_.poller.heat(*this);
    post_notes();
    return FERRY_POSTED;
}

void Endpoint::recall(const Region& region) noexcept {
    if (!channel_ || channel_->transfers() == nullptr) return;
    if (is_striping()) striper_->recall(region);
    while (!channel_->transfers()->recall(&region, region.bytes())) sched_yield();
    hub_.poller.heat(*this);  // There may be a spoilt transfer to answer for.
}

std::byte* Endpoint::place(Bytes note, std::size_t size) noexcept {
    return one_sided() != nullptr ? one_sided_->main.place(note, size) : nullptr;
}

void Endpoint::placed(Bytes note, bool intact) noexcept {
    if (state_ == State::ending || state_ == State::draining) return;
    if (one_sided() == nullptr) return ended(make_error_code(std::errc::not_enough_memory));
    if (!take_note(note, intact)) {
        return ended(make_error_code(std::errc::protocol_error));
    }
    post_notes();
}

// False if the peer has broken the protocol.
bool Endpoint::take_note(Bytes note, bool intact) noexcept {
    if (note.size() == sizeof(session::Tally))
        return start_striping() && striper_->hear(session::read_as<session::Tally>(note));
    if (note.size() == sizeof(session::Receipt)) {
        if (one_sided_->mover) one_sided_->mover->hear(session::read_as<session::Receipt>(note));
        return true;
    }
    // This end asks for lanes too, since it may be the only one that can dial.
    if (rails_ > 0 && uses_socket_ && note.size() == sizeof(session::Order) &&
        Striper::wants(session::read_as<session::Order>(note)) && start_striping()) {
        striper_->rouse();
    }
    return one_sided_->main.take(note, intact, *channel_->transfers());
}

bool Endpoint::post_notes() noexcept {
    if (!channel_ || !one_sided_ || !(striper_ || one_sided_->has_output())) return false;
    session::Outlet outlet{*channel_->transfers()};
    if (striper_ && !striper_->catch_up(outlet)) ended(make_error_code(std::errc::protocol_error));
    bool moved = false;
    if (session::Mover* mover = one_sided_->mover.get()) {
        if (Rdma* rdma = session_->rdma()) moved = mover->collect(*rdma);
        mover->reorder(one_sided_->main.ledger, outlet);
    }
    one_sided_->send(
        outlet, [&](const Operation& operation) { return order_next(operation, outlet, moved); });
    if (outlet.batched) hub_.poller.note_batch();
    return outlet.posted || moved;
}

// Gives the operation's next chunk to RDMA, to the striper or to the channel. False if it must
// wait.
bool Endpoint::order_next(const Operation& operation, session::Outlet& outlet,
                          bool& went_elsewhere) noexcept {
    if (Rdma* rdma = operation.remote && has_session() ? session_->rdma() : nullptr) {
        std::unique_ptr<session::Mover>& mover = one_sided_->mover;
        if (!mover) mover = try_make<session::Mover>(one_sided_->origin);
        const Rdma::Started started =
            mover ? mover->start(operation, *rdma) : Rdma::Started::cannot;
        went_elsewhere |= started == Rdma::Started::yes;
        if (started != Rdma::Started::cannot) return started == Rdma::Started::yes;
    }
    if (rails_ == 0 || !uses_socket_ || !Striper::wants(operation.order) || !start_striping())
        return one_sided_->origin.order(one_sided_->main.ledger, outlet);
    const auto striped = striper_->order(operation, outlet);
    counters_.striped_bytes += striped.value_or(0);
    went_elsewhere |= striped > 0;
    return striped.has_value();
}

// Null if memory has run out, or the endpoint has ended.
session::OneSided* Endpoint::one_sided() noexcept {
    if (!one_sided_ && status_ == FERRY_DONE) {
        one_sided_ = try_make<session::OneSided>(hub_.dispatcher, hub_.regions, this);
    }
    return one_sided_.get();
}

}  // namespace ferry::core
