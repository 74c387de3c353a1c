// Checks and executes an RMA operation on memory that this process can address: its own regions,
// and those that it has mapped. Needs the worker's lock.
#pragma once

#include "framework/rma/packets.hpp"

namespace ferry::rma {

/// Whether a region of this size and rights allows the whole operation: FERRY_DONE, or why not.
inline Status check_bounds(const RmaRequest& request, std::uint64_t size,
                           unsigned rights) noexcept {
    const unsigned needed = (request.kind == RmaRequest::Kind::put ? 0 : FERRY_READ) |
                            (request.kind == RmaRequest::Kind::get ? 0 : FERRY_WRITE);
    if ((rights & needed) != needed) return FERRY_DENIED;
    const bool fits = request.offset <= size && request.length <= size - request.offset;
    return fits ? FERRY_DONE : FERRY_OUT_OF_RANGE;
}

/// As check_bounds(), and also checks an atomic's alignment.
Status check_access(const RmaRequest& request, std::span<std::byte> region,
                    unsigned rights) noexcept;

/// Does a checked atomic with the CPU's own instructions, and returns the value that it found.
std::uint64_t apply_atomic(const RmaRequest& request, std::span<std::byte> region) noexcept;

/// Executes the whole operation if check_access() allows it. `local` is as in Operation.
Status check_and_apply(const RmaRequest& request, std::span<std::byte> region, unsigned rights,
                       std::byte* local) noexcept;

}  // namespace ferry::rma
