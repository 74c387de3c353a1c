// The wire format of a session. On each new stream, an end first sends a preamble with how many
// bytes it has received. It then continues the session's one sequence of frames from the peer's
// count.
#pragma once

#include <ferry/ferry.hpp>

#include <cstring>

namespace ferry::session {

/// A position in the sequence of frames, in bytes from the start of the session.
using Offset = std::uint64_t;

/// A frame's header. It is followed by `size` bytes, padded to a multiple of 8.
struct Frame {
    enum class Kind : std::uint8_t { message = 1, ack, goodbye, packet, suspend, suspend_reply };

    /// The bytes that a frame takes up, for a body of this size.
    static constexpr std::size_t span(std::size_t size) noexcept {
        return sizeof(Frame) + (size + 7) / 8 * 8;
    }

    std::uint32_t size;
    Kind kind;
    Tag tag;  ///< For an RMA packet, the packet's length. The rest of the body is its payload.
    std::uint16_t unused;
};

/// Both counts are cumulative, so an ack that is replayed does no harm.
struct Ack {
    Offset received;
    std::uint64_t handled;  ///< The span of all messages that have gone to their handlers.
};

/// To free its stream, an end sends `suspend`. The other answers with `suspend_reply`, and closes
/// the stream once that is acknowledged. The body names the stream, so that a replay is ignored.
struct Suspend {
    std::uint64_t generation;
};

struct Preamble {
    Offset received;
    /// How far a sender may run ahead of `Ack::handled`, and so the most that its receiver must
    /// hold. Both directions use the lesser of the two ends' offers.
    std::uint64_t credit;
};

/// About what a 100 Gb/s link carries in a round trip of 80 us.
inline constexpr std::size_t max_credit = std::size_t{1} << 20;
/// One message of the largest size can be sent while another is handled.
inline constexpr std::size_t min_credit = 2 * Frame::span(max_message);

/// The largest payload of one RMA packet. A larger one would need fewer requests, but a message
/// that is sent behind it waits for all of it.
inline constexpr std::size_t largest_chunk = std::size_t{1} << 20;

template <typename T>
T read_as(Bytes bytes) noexcept {
    T value;
    std::memcpy(static_cast<void*>(&value), bytes.data(), sizeof value);
    return value;
}

}  // namespace ferry::session
