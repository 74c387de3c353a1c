// An operation on memory that this process can address: its own regions, and those that it maps.
#pragma once

#include "framework/session/notes.hpp"

namespace ferry::session {

/// Whether a region of this size and rights allows the whole operation: FERRY_DONE, or why not.
inline Status check_bounds(const Order& order, std::uint64_t size, unsigned rights) noexcept {
    const unsigned needed = (order.kind == Order::Kind::put ? 0 : FERRY_READ) |
                            (order.kind == Order::Kind::get ? 0 : FERRY_WRITE);
    if ((rights & needed) != needed) return FERRY_DENIED;
    const bool fits = order.offset <= size && order.length <= size - order.offset;
    return fits ? FERRY_DONE : FERRY_OUT_OF_RANGE;
}

/// That, and an atomic's alignment.
Status check_access(const Order& order, std::span<std::byte> region, unsigned rights) noexcept;

/// Does a checked atomic with the CPU's own instructions, and returns the value that it found.
std::uint64_t apply_atomic(const Order& order, std::span<std::byte> region) noexcept;

/// Does the whole of a checked operation. `local` is as in core::Operation.
void apply(const Order& order, std::span<std::byte> region, std::byte* local) noexcept;

}  // namespace ferry::session
