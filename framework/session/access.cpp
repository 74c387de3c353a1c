#include "framework/session/access.hpp"

#include <algorithm>
#include <atomic>
#include <cstring>

namespace ferry::session {
namespace {

using Kind = Order::Kind;

template <typename Word>
Word combine(ferry_atomic_op op, Word value, Word operand) noexcept {
    using Signed = std::make_signed_t<Word>;
    switch (op) {
        case FERRY_AND: return value & operand;
        case FERRY_OR: return value | operand;
        case FERRY_XOR: return value ^ operand;
        case FERRY_LOGICAL_AND: return value != 0 && operand != 0;
        case FERRY_LOGICAL_OR: return value != 0 || operand != 0;
        case FERRY_LOGICAL_XOR: return (value != 0) != (operand != 0);
        case FERRY_MIN: return Word(std::min(Signed(value), Signed(operand)));
        case FERRY_MAX: return Word(std::max(Signed(value), Signed(operand)));
        default: return operand;
    }
}

// Sequentially consistent, since runtimes build their locks from these.
template <typename Word>
Word update(const Order& order, std::byte* address) noexcept {
    const std::atomic_ref word(*reinterpret_cast<Word*>(address));
    const auto op = ferry_atomic_op(order.op);
    const auto operand = Word(order.first);
    if (op == FERRY_ADD) return word.fetch_add(operand);
    if (op == FERRY_COMPARE_SWAP) {
        auto found = Word(order.second);
        word.compare_exchange_strong(found, operand);
        return found;
    }
    Word found = word.load(std::memory_order_relaxed);
    while (!word.compare_exchange_weak(found, combine(op, found, operand))) {
    }
    return found;
}

}  // namespace

Status check_access(const Order& order, std::span<std::byte> region, unsigned rights) noexcept {
    if (const Status status = check_bounds(order, region.size(), rights); status < 0) return status;
    const std::uintptr_t address = reinterpret_cast<std::uintptr_t>(region.data()) + order.offset;
    return order.kind == Kind::atomic && (address & (order.length - 1)) != 0 ? FERRY_MISALIGNED
                                                                             : FERRY_DONE;
}

std::uint64_t apply_atomic(const Order& order, std::span<std::byte> region) noexcept {
    std::byte* address = &region[order.offset];
    return order.length == 4 ? update<std::uint32_t>(order, address)
                             : update<std::uint64_t>(order, address);
}

void apply(const Order& order, std::span<std::byte> region, std::byte* local) noexcept {
    if (order.length == 0) return;
    if (order.kind == Kind::atomic) {
        const std::uint64_t before = apply_atomic(order, region);
        if (local != nullptr) std::memcpy(local, &before, order.length);
    } else if (order.kind == Kind::get) {
        std::memmove(local, &region[order.offset], order.length);
    } else {
        std::memmove(&region[order.offset], local, order.length);
        // A put is complete only when other cores can see it.
        std::atomic_thread_fence(std::memory_order_seq_cst);
    }
}

}  // namespace ferry::session
