// The layout of the memory through which a rank receives. It is a segment, in a memfd that the
// rank's peers map. Each peer has rings of its own there, which are smaller the more peers there
// are. Payloads that are too long for those go in blocks that all the peers share. So a rank's
// memory is bounded, and a peer that stops or dies holds up nobody else.
//
// Latency is set by how many cache lines move between cores. So a slot header and its bytes share a
// line, and positions are private. The reader publishes its position once a batch, on a line that
// the writer reads only when it seems to be out of room. The writer zeroes lines before the reader
// can reach them, so that no old payload can be mistaken for a slot header.
#pragma once

#include <ferry/component.hpp>

#include <algorithm>
#include <atomic>
#include <bit>

namespace ferry::sm {

inline constexpr std::size_t line = 64;
/// Lines are prefetched in pairs, so what different cores write is kept two lines apart.
inline constexpr std::size_t line_pair = 2 * line;

constexpr std::size_t round_up(std::size_t size, std::size_t unit) noexcept {
    return (size + unit - 1) / unit * unit;
}

/// Precedes each message in a ring, and is zero until the message is written. Its release store
/// pairs with the reader's acquire load, and so publishes the bytes.
struct SlotHeader {
    static constexpr std::uint8_t in_payload_ring = 1;  ///< The bytes are not inline.
    static constexpr std::uint8_t in_burst = 2;  ///< The sender has not polled since its last send.
    static constexpr std::uint8_t offered = 4;   ///< The RMA packet's payload is in a CmaTransfer.
    static constexpr std::uint8_t in_block = 8;  ///< The word after the header names a block.

    /// The most bytes that can follow a header inline.
    static constexpr std::size_t capacity = line - 8;
    /// How many words a header and `size` inline bytes take up.
    static constexpr std::uint32_t span(std::size_t size) noexcept {
        return std::uint32_t((size + 15) / 8);
    }

    explicit operator bool() const noexcept { return stride != 0; }

    std::uint32_t size;
    Tag tag;
    std::uint8_t flags;
    std::uint16_t stride;  ///< In words, to the next header.
};

/// A reader's or writer's position. Both counts wrap. It is aligned so that its atomic is inlined.
struct alignas(8) Position {
    bool operator==(const Position&) const = default;

    std::uint32_t word = 0;
    std::uint32_t payload_ring = 0;
};

/// The sizes of everything in a segment, which its owner chooses and tells its peers.
struct Geometry {
    static constexpr std::uint32_t min_payload_ring = 1024;
    static constexpr std::uint32_t max_payload_ring = 16 << 20;
    static constexpr std::uint32_t max_links = 4096;
    static constexpr std::uint32_t max_large_blocks = 256;

    [[nodiscard]] bool is_valid() const noexcept {
        return links - 1 < max_links && std::has_single_bit(payload_ring) &&
               payload_ring >= min_payload_ring && payload_ring <= max_payload_ring &&
               large_blocks - 1 < max_large_blocks;
    }
    /// More lines let a sender run further ahead, and take more of both cores' caches.
    [[nodiscard]] std::uint32_t ring_lines() const noexcept {
        return std::clamp(payload_ring / std::uint32_t{2 * line}, 16U, max_ring_lines);
    }
    static constexpr std::uint32_t max_ring_lines = 256;

    std::uint32_t links;
    std::uint32_t payload_ring;  ///< Bytes, in each ring of each link.
    std::uint32_t large_blocks;
};

/// A single-producer, single-consumer ring of slots, with a payload ring for messages that do not
/// fit inline. Both arrays have spare room at the end, so that a message never wraps.
class Ring {
public:
    static constexpr std::uint32_t line_words = line / sizeof(SlotHeader);

    static constexpr std::uint32_t payload_span(std::size_t size) noexcept {
        return std::uint32_t(round_up(size, line));
    }
    /// A third of the payload ring, so that one message is written while another is read.
    static std::uint32_t longest_payload(const Geometry& geometry) noexcept {
        return std::uint32_t(std::min(geometry.payload_ring / 3 / line * line, max_message));
    }
    static std::size_t size(const Geometry& geometry) noexcept {
        return line_pair + words_size(geometry) +
               round_up(geometry.payload_ring + longest_payload(geometry), line_pair);
    }

    Ring(std::byte* memory, const Geometry& geometry) noexcept
        : read_position(*reinterpret_cast<std::atomic<Position>*>(memory)),
          word_count(geometry.ring_lines() * line_words),
          payload_size(geometry.payload_ring),
          longest(longest_payload(geometry)),
          words_(reinterpret_cast<std::uint64_t*>(memory + line_pair)),
          payload_(memory + line_pair + words_size(geometry)) {}

    [[nodiscard]] std::size_t line_of(Position position) const noexcept {
        return (position.word & (word_count - 1)) / line_words;
    }
    [[nodiscard]] std::uint64_t* word_at(std::uint32_t word) const noexcept {
        return &words_[word & (word_count - 1)];
    }
    [[nodiscard]] std::byte* payload_at(std::uint32_t byte) const noexcept {
        return &payload_[byte & (payload_size - 1)];
    }

    /// Release by the reader pairs with acquire by the writer, who may then reuse the room.
    std::atomic<Position>& read_position;
    const std::uint32_t word_count;
    const std::uint32_t payload_size;
    const std::uint32_t longest;

private:
    static std::size_t words_size(const Geometry& geometry) noexcept {
        return geometry.ring_lines() * line + line_pair;
    }

    std::uint64_t* words_;
    std::byte* payload_;
};

/// A payload that is copied straight from the sender's memory to the receiver's, in pieces. The
/// receiver takes pieces from the front and the sender, if it is polling, from the back.
struct alignas(line_pair) CmaTransfer {
    struct alignas(4) Unclaimed {
        std::uint16_t front;
        std::uint16_t back;
    };

    std::uint64_t source;
    std::uint32_t size;
    std::uint32_t piece;
    /// Zero until the receiver has a buffer. Its release pairs with the sender's acquire.
    std::atomic<std::uint64_t> destination;
    /// Only shares out the pieces, so it orders nothing.
    std::atomic<Unclaimed> unclaimed;
    /// Counts down to zero. Release pairs with the acquire of whoever waits for that.
    std::atomic<std::uint32_t> unfinished;
    std::atomic<bool> failed;  ///< Ordered by `unfinished`.
};

/// How a process left a link. One that dies leaves `unknown`.
enum class CloseStatus : std::uint8_t { unknown, closed, abandoned };

/// The events of which a rank may want to be told, as bits.
enum Reason : std::uint32_t { for_message = 1, for_room = 2, for_packet = 4 };

/// What a segment's owner tells the peer of one link.
struct alignas(line_pair) LinkState {
    /// The owner has stopped polling this link, and wants a notification of these events.
    std::atomic<std::uint32_t> wanted;
    /// Set by the owner before it hangs up. Release pairs with the peer's acquire.
    std::atomic<CloseStatus> close_status;
    /// The owner can read the peer's memory, and so accepts CMA transfers. A transfer that is
    /// offered on a stale value fails and is resent, so this orders nothing.
    std::atomic<bool> accepts_cma;
};

/// The start of a segment.
struct SegmentHeader {
    /// A bitmap of the links that have work, by their numbers modulo 64. This and the next are
    /// sequentially consistent: a peer sets one and reads the other, and the owner does the
    /// reverse.
    alignas(line_pair) std::atomic<std::uint64_t> ready_links;
    /// The owner's process is asleep, and wants its doorbell rung for these events.
    std::atomic<std::uint32_t> asleep;
    /// The owner is in the middle of a long copy, and is still making progress. It is a hint.
    alignas(line_pair) std::atomic<bool> is_copying;
    /// A peer is waiting for a block. It is a hint, and that peer checks again.
    alignas(line_pair) std::atomic<bool> has_block_waiter;
    /// Some peer has posted an RMA packet. Until then those rings are not read, which spares their
    /// pages and cache lines. It orders nothing, and is seen no later than the packet's
    /// notification.
    alignas(line_pair) std::atomic<std::uint64_t> has_packets;
    /// A random number, which a peer reads by CMA to verify the owner's pid.
    std::uint64_t token;
};

static_assert(std::atomic<Position>::is_always_lock_free);

}  // namespace ferry::sm
