#include "framework/session/origin.hpp"

#include <cstring>

namespace ferry::session {

using core::Operation;
using Kind = Order::Kind;

const Operation* Origin::next() noexcept {
    while (true) {
        // Repeats go ahead of all that has not begun, and so of any flush that came after them.
        const bool between_operations = waiting_.empty() || waiting_.front().issued == 0;
        while (between_operations && !repeats_.empty()) waiting_.push_front(repeats_.pop());
        if (waiting_.empty()) return nullptr;
        if (waiting_.front().order.kind != Kind::flush) return &waiting_.front();
        if (unanswered_ > 0) return nullptr;
        dispatcher_.complete(waiting_.pop(), FERRY_DONE);
    }
}

bool Origin::order(Ledger& ledger, Outlet& outlet, std::uint64_t gauged_size) noexcept {
    Operation& operation = waiting_.front();
    std::uint64_t size = gauged_size > 0 ? gauged_size : operation.order.length - operation.issued;
    if (operation.order.kind != Kind::atomic) size = next_chunk(outlet.link, size);
    if (!order(Ledger::Chunk::next_of(operation, size, gauged_size > 0), ledger, outlet))
        return false;
    operation.order.wants_mapping = 0;
    cut(size);
    return true;
}

std::uint64_t Origin::next_chunk(const Transfers& link, std::uint64_t most) noexcept {
    Operation& operation = waiting_.front();
    const Transfers::Direction direction = direction_of(operation.order);
    const std::size_t usual = link.chunk(direction, most);
    const std::size_t rival = link.rival_chunk();
    if (usual <= rival) return usual;
    if (operation.issued == 0 && operation.entry.way == Way::usual) {
        operation.is_in_contest = true;
        operation.entry = contest_.begin(direction, operation.order.length, wireup::Clock::now());
    }
    return operation.entry.way == Way::rival ? rival : usual;
}

Ledger::Chunk Origin::cut(std::uint64_t size) noexcept {
    Operation& operation = waiting_.front();
    const auto chunk = Ledger::Chunk::next_of(operation, size, false);
    operation.issued += size;
    ++operation.unanswered;
    ++unanswered_;
    if (operation.issued == operation.order.length) waiting_.pop();
    return chunk;
}

bool Origin::order(Ledger::Chunk chunk, Ledger& ledger, Outlet& outlet) noexcept {
    if (ledger.chunks.full()) return false;
    const bool outward = chunk.direction == Transfers::Direction::out;
    Order order{.kind = Kind::trial, .second = outward ? 0 : chunk.size};
    const std::byte* source = filler.data();
    if (chunk.operation != nullptr) {
        order = chunk.operation->order;
        source = chunk.operation->local;
        if (order.kind != Kind::atomic) {
            order.first = chunk.at;
            order.second = chunk.size;
        }
    }
    if (!outlet.post(bytes_of(order), outward ? Bytes(source + chunk.at, chunk.size) : Bytes()))
        return false;
    ledger.chunks.push(chunk);
    return true;
}

std::byte* Origin::place(Ledger& ledger, std::size_t size, std::size_t ahead) noexcept {
    if (ahead >= ledger.chunks.size()) return nullptr;
    const Ledger::Chunk& chunk = ledger.chunks[ahead];
    const bool expected = chunk.operation != nullptr && chunk.operation->order.kind == Kind::get &&
                          size == chunk.size;
    return expected ? chunk.operation->local + chunk.at : nullptr;
}

bool Origin::take(Ledger& ledger, const Reply& reply, bool intact, Transfers& link) noexcept {
    if (ledger.chunks.empty() || reply.status < FERRY_MISALIGNED || reply.status > FERRY_AGAIN)
        return false;
    const bool spoilt = reply.status == FERRY_AGAIN || (reply.status >= 0 && !intact);
    if (Operation* operation = ledger.chunks.front().operation) {
        const bool is_atomic = operation->order.kind == Kind::atomic;
        if (is_atomic && spoilt) return false;  // Never repeated.
        if (reply.passed_mapping != 0) mappings_.add(operation->order.region, link.take_passed());
        if (is_atomic && reply.status >= 0 && operation->local != nullptr)
            std::memcpy(operation->local, &reply.before, operation->order.length);
    }
    const Ledger::Chunk chunk = ledger.chunks.pop();
    if (chunk.gauged) ledger.answered[std::size_t(chunk.direction)] += chunk.size;
    conclude(chunk, spoilt ? FERRY_AGAIN : Status(reply.status));
    return true;
}

void Origin::conclude(const Ledger::Chunk& chunk, Status status) noexcept {
    if (chunk.operation == nullptr) return;
    Operation& operation = *chunk.operation;
    --operation.unanswered;
    --unanswered_;
    if (status < 0) operation.status = status;
    operation.repeat |= status == FERRY_AGAIN;
    if (is_sending(operation) && (operation.status < 0 || operation.repeat)) waiting_.pop();
    if (!is_sending(operation) && operation.unanswered == 0) settle(operation);
}

// All that was ordered for the operation has been answered, and no more will be.
void Origin::settle(Operation& operation) noexcept {
    if (operation.status < 0) return dispatcher_.complete(operation, operation.status);
    if (std::exchange(operation.repeat, false)) {
        // Rival chunks are never spoilt, so a buffer that the usual way cannot copy is not tried
        // for ever. If it is a bad one, the plain copy faults in the process that owns it.
        operation.entry.way = Way::rival;
        operation.is_in_contest = false;
        operation.issued = 0;
        return repeats_.push(operation);
    }
    if (operation.is_in_contest) {
        contest_.finish(direction_of(operation.order), operation.order.length, operation.entry,
                        wireup::Clock::now());
    }
    dispatcher_.complete(operation, FERRY_DONE);
}

void Origin::fail_waiting(Status status) noexcept {
    while (!repeats_.empty()) dispatcher_.complete(repeats_.pop(), status);
    while (!waiting_.empty()) dispatcher_.complete(waiting_.pop(), status);
}

}  // namespace ferry::session
