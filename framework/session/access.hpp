// An operation on memory that this process can address: its own regions, and those that it maps.
#pragma once

#include "framework/session/notes.hpp"

namespace ferry::session {

/// Whether a region of these bytes and rights allows the whole operation: FERRY_DONE, or why not.
Status check_access(const Order& order, std::span<std::byte> region, unsigned rights) noexcept;

/// Does a checked atomic with the CPU's own instructions, and returns the value that it found.
std::uint64_t apply_atomic(const Order& order, std::span<std::byte> region) noexcept;

/// Does the whole of a checked operation. `local` is as in core::Operation.
void apply(const Order& order, std::span<std::byte> region, std::byte* local) noexcept;

}  // namespace ferry::session
