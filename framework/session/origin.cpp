#include "framework/session/origin.hpp"

#include <cstring>

namespace ferry::session {

using core::Operation;
using Kind = Order::Kind;

bool Origin::send_one(Outlet& outlet) noexcept {
    // Repeats go ahead of all that has not begun, and so of any flush that came after them.
    const bool between_operations = waiting_.empty() || waiting_.front().issued == 0;
    while (between_operations && !repeats_.empty()) waiting_.push_front(repeats_.pop());
    if (waiting_.empty() || chunks_.full()) return false;

    Operation& operation = waiting_.front();
    if (operation.order.kind == Kind::flush) {
        if (!chunks_.empty()) return false;
        dispatcher_.complete(waiting_.pop(), FERRY_DONE);
        return true;
    }
    if (!send_chunk(operation, outlet)) return false;
    if (operation.issued == operation.order.length) waiting_.pop();
    return true;
}

bool Origin::send_chunk(Operation& operation, Outlet& outlet) noexcept {
    Order order = operation.order;
    Chunk chunk{&operation, operation.issued, order.length - operation.issued};
    if (order.kind != Kind::atomic) {
        const auto direction =
            order.kind == Kind::put ? Transfers::Direction::out : Transfers::Direction::in;
        order.first = chunk.at;
        order.second = chunk.size = outlet.lane.chunk(direction, chunk.size);
    }
    const Bytes payload =
        order.kind == Kind::put ? Bytes(operation.local + chunk.at, chunk.size) : Bytes();
    if (!outlet.post(bytes_of(order), payload)) return false;
    operation.order.wants_mapping = 0;
    operation.issued += chunk.size;
    ++operation.unanswered;
    chunks_.push(chunk);
    return true;
}

std::byte* Origin::place(std::size_t size) noexcept {
    if (chunks_.empty()) return nullptr;
    const Chunk& chunk = chunks_.front();
    const bool expected = chunk.operation->order.kind == Kind::get && size == chunk.size;
    return expected ? chunk.operation->local + chunk.at : nullptr;
}

bool Origin::take(const Reply& reply, bool intact, Transfers& lane) noexcept {
    if (chunks_.empty() || reply.status < FERRY_MISALIGNED || reply.status > FERRY_AGAIN)
        return false;
    Operation& operation = *chunks_.pop().operation;
    --operation.unanswered;
    if (reply.passed_mapping != 0) mappings_.add(operation.order.region, lane.take_passed());

    if (reply.status < 0) {
        operation.status = Status(reply.status);
    } else if (reply.status == FERRY_AGAIN || !intact) {
        if (operation.order.kind == Kind::atomic) return false;  // Never repeated.
        operation.repeat = true;
    } else if (operation.order.kind == Kind::atomic && operation.local != nullptr) {
        std::memcpy(operation.local, &reply.before, operation.order.length);
    }
    if (is_sending(operation) && (operation.status < 0 || operation.repeat)) waiting_.pop();
    if (!is_sending(operation) && operation.unanswered == 0) settle(operation);
    return true;
}

// All that was ordered for the operation has been answered, and no more will be.
void Origin::settle(Operation& operation) noexcept {
    if (operation.status < 0) return dispatcher_.complete(operation, operation.status);
    if (!std::exchange(operation.repeat, false)) return dispatcher_.complete(operation, FERRY_DONE);
    operation.issued = 0;
    repeats_.push(operation);
}

void Origin::fail_all(Status status) noexcept {
    while (!chunks_.empty()) {
        Operation& operation = *chunks_.pop().operation;
        if (--operation.unanswered == 0 && !is_sending(operation))
            dispatcher_.complete(operation, status);
    }
    while (!repeats_.empty()) dispatcher_.complete(repeats_.pop(), status);
    while (!waiting_.empty()) dispatcher_.complete(waiting_.pop(), status);
}

}  // namespace ferry::session
