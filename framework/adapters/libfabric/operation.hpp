// What sends, receives and one-sided operations share.
#pragma once

#include "io_vector.hpp"

namespace ferry::libfabric {

class Endpoint;

/// The flags of an operation that its completion shows.
inline constexpr std::uint64_t kind_flags =
    FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC | FI_SEND | FI_RECV | FI_READ | FI_WRITE;

/// Marks immediate data that holds remote completion data.
inline constexpr std::uint64_t has_cq_data = std::uint64_t{1} << (8 * cq_data_size);

/// A request of ferry's, with what the caller's completion needs.
struct Operation : ferry_request {
    /// With FI_INJECT, it copies the bytes. False if memory has run out.
    bool prepare(Endpoint& owner, void* user_context, std::uint64_t given_flags,
                 std::span<const iovec> pieces) noexcept try {
        endpoint = &owner;
        context = user_context;
        flags = given_flags;
        (flags & FI_INJECT) != 0 ? buffer.assign_copy(pieces) : buffer.assign(pieces);
        return true;
    } catch (const std::bad_alloc&) {
        return false;
    }

    Endpoint* endpoint;
    void* context;
    /// The caller's, with its kind_flags. FI_COMPLETION is set whenever an entry is to be written.
    std::uint64_t flags;
    IoVector buffer;
};

/// The arguments of a send or a receive. Messages without tags use it too.
using Message = fi_msg_tagged;

inline Message as_tagged(const fi_msg& plain) noexcept {
    return {plain.msg_iov, plain.desc, plain.iov_count, plain.addr, 0, 0,
            plain.context, plain.data};
}

template <typename AnyMessage>
std::span<const iovec> pieces_of(const AnyMessage& message) noexcept {
    return {message.msg_iov, message.iov_count};
}

}  // namespace ferry::libfabric
