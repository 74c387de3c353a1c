// An endpoint's part in one-sided operations: picking the shortest way, and feeding the channel.
#include <sched.h>

#include "framework/core/endpoint.hpp"
#include "framework/session/access.hpp"

namespace ferry::core {

using Kind = session::Order::Kind;

Status Endpoint::start(const session::Order& order, std::byte* local, ferry_request& request,
                       const session::KeyFields& key) {
    if (state_ != State::open || !one_sided_ || !wanted_) [[unlikely]] {
        if (const Status status = seek_connection(); status < 0) return status;
        if (one_sided() == nullptr) return FERRY_NO_RESOURCES;
    }
    ++counters_.operations;
    counters_.operation_bytes += order.length;
    Transfers* transfers = channel_ ? channel_->transfers() : nullptr;
    if (channel_ && transfers == nullptr) {
        const Region* region = hub_.regions.find(order.region);
        if (region == nullptr) return FERRY_BAD_KEY;
        const Status status = session::check_access(order, region->bytes(), region->rights());
        if (status == FERRY_DONE) session::apply(order, region->bytes(), local);
        return status;
    }
    if (order.wants_mapping != 0) {
        if (const auto status = one_sided_->origin.mappings().apply(order, local)) return *status;
    }
    if (transfers != nullptr) transfers->expect();

    Operation& operation = Operation::begin(request);
    operation.order = order;
    operation.local = local;
    operation.remote = key.locate(order);
    return enqueue(operation);
}

Status Endpoint::start_flush(ferry_request& request) {
    if (const Status status = seek_connection(); status < 0) return status;
    if (one_sided() == nullptr) return FERRY_NO_RESOURCES;
    flush(false);
    const bool is_idle = one_sided_->origin.is_idle();
    if (is_idle && !hub_.dispatcher.holds_requests()) return FERRY_DONE;
    Operation& operation = Operation::begin(request);
    operation.order.kind = Kind::flush;
    if (!is_idle) return enqueue(operation);
    hub_.dispatcher.complete(operation, FERRY_DONE);  // After those that it holds.
    if (channel_) hub_.poller.heat(*this);
    return FERRY_POSTED;
}

Status Endpoint::enqueue(Operation& operation) noexcept {
    one_sided_->origin.start(operation);
    post_notes();
    if (channel_) hub_.poller.heat(*this);
    return FERRY_POSTED;
}

void Endpoint::recall(const Region& region) noexcept {
    if (!channel_ || channel_->transfers() == nullptr) return;
    if (is_striping()) striper_->recall(region);
    while (!channel_->transfers()->recall(&region, region.bytes())) sched_yield();
    hub_.poller.heat(*this);  // There may be a spoilt transfer to answer for.
}

std::byte* Endpoint::place(Bytes note, std::size_t size, std::size_t ahead) noexcept {
    if (state_ == State::ending) return nullptr;
    return one_sided() != nullptr ? one_sided_->main.place(note, size, ahead) : nullptr;
}

[[gnu::flatten]] void Endpoint::placed(Bytes note, bool intact) noexcept {
    if (state_ == State::ending || state_ == State::draining) return;
    if (one_sided() == nullptr) return ended(make_error_code(std::errc::not_enough_memory));
    if (!take_note(note, intact)) {
        return ended(make_error_code(std::errc::protocol_error));
    }
    if (!has_session()) counters_.limitation = channel_->limitation();
    post_notes();
}

// False if the peer has broken the protocol.
bool Endpoint::take_note(Bytes note, bool intact) noexcept {
    if (note.size() == sizeof(session::Tally))
        return start_striping() && striper_->hear(session::read_as<session::Tally>(note));
    // This end asks for lanes too, since it may be the only one that can dial.
    if (has_rails() && note.size() == sizeof(session::Order) &&
        Striper::wants(session::read_as<session::Order>(note)) && start_striping()) {
        striper_->rouse();
    }
    return one_sided_->main.take(note, intact, *channel_->transfers());
}

[[gnu::flatten]] bool Endpoint::post_notes() noexcept {
    if (!channel_ || !one_sided_ || !(striper_ || one_sided_->has_output())) return false;
    session::Outlet outlet{*channel_->transfers()};
    if (striper_ && !striper_->catch_up(outlet)) ended(make_error_code(std::errc::protocol_error));
    bool moved = false;
    if (session::Mover* mover = one_sided_->mover.get()) {
        Rdma* rdma = session_->rdma();
        if (rdma != nullptr) moved = mover->collect(*rdma);
        if (session_->is_resumed()) mover->resend(one_sided_->main.ledger, outlet);
        counters_.limitation = rdma != nullptr ? mover->limitation() : nullptr;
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
    if (!has_rails() || !Striper::wants(operation.order) || !start_striping())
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
