// What a session writes to its streams. Each link opens with the count of bytes received so far,
// and then continues one endless sequence of frames from wherever the peer's count says.
#pragma once

#include <ferry/ferry.hpp>

#include <cstring>

namespace ferry::session {

/// A place in the sequence of frames, in bytes from the start of the session.
using Offset = std::uint64_t;

/// Followed by `size` bytes, padded to a multiple of 8.
struct Frame {
    enum class Kind : std::uint8_t { message = 1, ack, goodbye, packet };

    /// The bytes that a frame takes up, for a body of this size.
    static constexpr std::size_t span(std::size_t size) noexcept {
        return sizeof(Frame) + (size + 7) / 8 * 8;
    }

    std::uint32_t size;
    Kind kind;
    Tag tag;  ///< In a note, its length. The rest of the body is its payload.
    std::uint16_t unused;
};

/// Both counts are cumulative, so an ack that is replayed does no harm.
struct Ack {
    Offset received;
    std::uint64_t handled;  ///< The span of all messages that have gone to their handlers.
};

/// How far a sender may run ahead of `handled`. It is the most that a receiver must hold for a
/// peer, and is about what a 100 Gb/s link carries in a round trip of 80 us.
inline constexpr std::size_t credit = std::size_t{1} << 20;

/// The most that one note carries. A message that is sent behind it waits for all of it.
inline constexpr std::size_t largest_chunk = std::size_t{1} << 20;

template <typename T>
T read_as(Bytes bytes) noexcept {
    T value;
    std::memcpy(static_cast<void*>(&value), bytes.data(), sizeof value);
    return value;
}

}  // namespace ferry::session
