#include "joint.hpp"

#include <algorithm>
#include <bit>

namespace ferry::openib {
namespace {

// DSCP 26 with ECN, which most RoCE sites make their lossless class, and which UCX uses.
constexpr std::uint8_t roce_v2_traffic_class = 106;

std::uint8_t value_or(std::int64_t setting, std::uint8_t usual) noexcept {
    return setting >= 0 ? std::uint8_t(setting) : usual;
}

}  // namespace

std::error_code OpenibJoint::greet(Greeting& mine) noexcept try {
    if (terms_.leads) {
        if (const auto error = make_queue_pair()) return error;
        mine_.gids = WireGids::of(own_gids_);
    }
    mine.bytes = std::bit_cast<decltype(mine.bytes)>(mine_);
    return {};
} catch (const std::bad_alloc&) {
    return make_error_code(std::errc::not_enough_memory);
}

std::error_code OpenibJoint::meet(Greeting greeting) noexcept try {
    const auto theirs = std::bit_cast<Offer>(greeting.bytes);
    const std::vector<Gid> their_gids = theirs.gids.list();
    if (theirs.mtu < IBV_MTU_256 || theirs.buffer_size < 4096 || their_gids.empty() ||
        (terms_.leads && theirs.picked >= own_gids_.size()))
        return make_error_code(std::errc::protocol_error);
    if (terms_.leads)
        return set_path(theirs, own_gids_[theirs.picked], their_gids[0]), std::error_code();

    if (const auto error = make_queue_pair()) return error;
    const std::optional<GidPair> match = match_gids(own_gids_, their_gids);
    if (!match) return make_error(Fault::no_common_gid);
    mine_.gids = WireGids::of(std::span(own_gids_).subspan(match->ours, 1));
    mine_.picked = match->theirs & 0xfU;
    set_path(theirs, own_gids_[match->ours], their_gids[match->theirs]);
    return {};
} catch (const std::bad_alloc&) {
    return make_error_code(std::errc::not_enough_memory);
}

Link OpenibJoint::finish(Descriptor socket) noexcept {
    queue_pair_->connect(path_, std::move(socket));
    return std::move(queue_pair_);
}

std::error_code OpenibJoint::make_queue_pair() {
    const std::error_code try_again = make_error_code(std::errc::resource_unavailable_try_again);
    Device& device = devices_[terms_.ports.ours];
    if (device.has_failed()) return make_error(Fault::device_failed);
    const Port& port = device.port();
    if (port.gids.empty()) return make_error(Fault::port_down);
    if (devices_.links().in_use >= devices_.links().limit) return try_again;
    Fault step = Fault::open_queues;
    try {
        device.open_queues();
        step = Fault::create_qp;
        queue_pair_ = std::make_unique<QueuePair>(devices_, terms_.ports, terms_.flush_rkey);
    } catch (const std::system_error& error) {
        const bool is_full =
            step == Fault::create_qp && error.code() == std::errc::not_enough_memory;
        return is_full && devices_.lower_limit() ? try_again
                                                 : make_error(step, error.code().value());
    }
    own_gids_ = port.gids;
    mine_.queue_pair = queue_pair_->number();
    mine_.first_psn = terms_.first_psn & 0xffffffU;
    mine_.mtu = port.state.active_mtu & 0xfU;
    mine_.lid = port.state.lid;
    mine_.buffer_size = std::uint16_t(device.buffers().size());
    mine_.reads =
        std::uint8_t(std::min({port.limits.max_qp_rd_atom, port.limits.max_qp_init_rd_atom, 16}));
    return {};
}

void OpenibJoint::set_path(const Offer& theirs, const Gid& source, const Gid& destination) {
    const Port& port = devices_[terms_.ports.ours].port();
    const Adapter adapter = Adapter::of(port.limits);
    const bool is_roce_v2 = source.type == IBV_GID_TYPE_ROCE_V2;
    path_ = {
        .port = port.number,
        .pkey_index = port.pkey_index,
        .is_global = !port.is_infiniband() || (port.state.flags & IBV_QPF_GRH_REQUIRED) != 0,
        .sgid = source,
        .dgid = destination,
        .dlid = theirs.lid,
        .service_level = std::uint8_t(settings_.service_level),
        .traffic_class = value_or(settings_.traffic_class, is_roce_v2 ? roce_v2_traffic_class : 0),
        .ack_timeout = value_or(settings_.ack_timeout, adapter.ack_timeout),
        .retries = std::min(value_or(settings_.retries, adapter.retries), adapter.retries),
        .mtu = ibv_mtu(std::min<unsigned>(mine_.mtu, theirs.mtu)),
        .max_rd_atomic = std::min(mine_.reads, theirs.reads),
        .dest_qp_num = theirs.queue_pair,
        .buffer_size = std::min(mine_.buffer_size, theirs.buffer_size),
        .our_psn = mine_.first_psn,
        .their_psn = theirs.first_psn};
}

}  // namespace ferry::openib
