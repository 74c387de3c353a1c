#include "framework/rma/access.hpp"

#include <algorithm>
#include <atomic>
#include <cstring>

namespace ferry::rma {
namespace {

using Kind = RmaRequest::Kind;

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
Word update(const RmaRequest& request, std::byte* address) noexcept {
    const std::atomic_ref word(*reinterpret_cast<Word*>(address));
    const auto op = ferry_atomic_op(request.op);
    const auto operand = Word(request.operand);
    if (op == FERRY_ADD) return word.fetch_add(operand);
    if (op == FERRY_COMPARE_SWAP) {
        auto found = Word(request.compare);
        word.compare_exchange_strong(found, operand);
        return found;
    }
    Word found = word.load(std::memory_order_relaxed);
    while (!word.compare_exchange_weak(found, combine(op, found, operand))) {
    }
    return found;
}

}  // namespace

Status check_access(const RmaRequest& request, std::span<std::byte> region,
                    unsigned rights) noexcept {
    if (const Status status = check_bounds(request, region.size(), rights); status < 0)
        return status;
    const std::uintptr_t address = reinterpret_cast<std::uintptr_t>(region.data()) + request.offset;
    return request.kind == Kind::atomic && (address & (request.length - 1)) != 0 ? FERRY_MISALIGNED
                                                                                 : FERRY_DONE;
}

std::uint64_t apply_atomic(const RmaRequest& request, std::span<std::byte> region) noexcept {
    std::byte* address = &region[request.offset];
    return request.length == 4 ? update<std::uint32_t>(request, address)
                               : update<std::uint64_t>(request, address);
}

Status check_and_apply(const RmaRequest& request, std::span<std::byte> region, unsigned rights,
                       std::byte* local) noexcept {
    const Status status = check_access(request, region, rights);
    if (status != FERRY_DONE || request.length == 0) return status;
    if (request.kind == Kind::atomic) {
        const std::uint64_t before = apply_atomic(request, region);
        if (local != nullptr) std::memcpy(local, &before, request.length);
    } else if (request.kind == Kind::get) {
        std::memmove(local, &region[request.offset], request.length);
    } else {
        std::memmove(&region[request.offset], local, request.length);
        // A put is complete only when other cores can see it.
        std::atomic_thread_fence(std::memory_order_seq_cst);
    }
    return FERRY_DONE;
}

}  // namespace ferry::rma
