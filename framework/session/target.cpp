#include "framework/session/target.hpp"

#include "framework/session/access.hpp"

namespace ferry::session {
namespace {

using Kind = Order::Kind;

bool is_sound(const Order& order) noexcept {
    if (order.kind == Kind::atomic)
        return (order.length == 4 || order.length == 8) && order.op <= FERRY_COMPARE_SWAP;
    if (order.kind == Kind::trial) return order.second <= filler.size();
    return order.kind <= Kind::get && order.first <= order.length &&
           order.second <= order.length - order.first;
}

}  // namespace

core::Region* Target::admit(const Order& order, Status& status) noexcept {
    core::Region* region = regions_.find(order.region);
    status =
        region == nullptr ? FERRY_BAD_KEY : check_access(order, region->bytes(), region->rights());
    if (status != FERRY_DONE) return nullptr;
    region->note_user(peer_);
    return region;
}

std::byte* Target::place(const Order& order, std::size_t size) noexcept {
    if (order.kind != Kind::put || !is_sound(order) || size != order.second) return nullptr;
    Status status = FERRY_DONE;
    const core::Region* region = admit(order, status);
    return region == nullptr ? nullptr : &region->bytes()[order.offset + order.first];
}

bool Target::take(const Order& order, bool intact) noexcept {
    if (answers_.full() || !is_sound(order)) return false;
    Status status = FERRY_DONE;
    const core::Region* region = order.kind == Kind::trial ? nullptr : admit(order, status);
    Reply reply{region != nullptr && !intact ? FERRY_AGAIN : status, 0, 0};
    if (region != nullptr && order.kind == Kind::atomic)
        reply.before = apply_atomic(order, region->bytes());
    refusals_ = refusals_ << 1 | (reply.status == FERRY_DONE ? 0 : 1);
    answers_.push({order, reply});
    return true;
}

bool Target::send_one(Outlet& outlet) noexcept {
    if (answers_.empty()) return false;
    auto& [order, reply] = answers_.front();
    Bytes payload = Bytes(filler).first(order.kind == Kind::trial ? order.second : 0);
    // The region may have gone while the answer waited for room.
    const bool needs_region = order.kind == Kind::get || order.wants_mapping != 0;
    const core::Region* region =
        reply.status == FERRY_DONE && needs_region ? regions_.find(order.region) : nullptr;
    if (region != nullptr && std::exchange(order.wants_mapping, 0) != 0 && region->descriptor()) {
        reply.passed_mapping = outlet.link.pass(region->descriptor()) ? 1 : 0;
    }
    if (order.kind == Kind::get && reply.status == FERRY_DONE) {
        if (region == nullptr) {
            reply.status = FERRY_BAD_KEY;
        } else if (outlet.link.chunk(Transfers::Direction::out, order.second) < order.second) {
            reply.status = FERRY_AGAIN;  // The link has lost a faster way since the order was cut.
        } else {
            payload = region->bytes().subspan(order.offset + order.first, order.second);
        }
    }
    if (!outlet.post(bytes_of(reply), payload, region)) return false;
    answers_.pop();
    return true;
}

}  // namespace ferry::session
