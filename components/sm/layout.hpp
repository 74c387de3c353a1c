// The layout of the memory that two ranks share. Each owns a Segment, in a memfd that both map, and
// receives through it.
//
// Latency is set by how many cache lines move between cores. So a slot header and its bytes share a
// line, and positions are private. The reader publishes its position once a batch, on a line that
// the writer reads only when it seems to be out of room. The writer zeroes lines before the reader
// can reach them, so that no old payload can be mistaken for a slot header.
#pragma once

#include <ferry/component.hpp>

#include <atomic>
#include <bit>

namespace ferry::sm {

inline constexpr std::size_t line = 64;
/// Lines are prefetched in pairs, so what different cores write is kept two lines apart.
inline constexpr std::size_t line_pair = 2 * line;

/// Precedes each message in a ring, and is zero until the message is written. Its release store
/// pairs with the reader's acquire load, and so publishes the bytes.
struct SlotHeader {
    static constexpr std::uint8_t in_payload_ring = 1;  ///< The bytes are not inline.
    static constexpr std::uint8_t in_burst = 2;  ///< The sender has not polled since its last send.
    static constexpr std::uint8_t offered = 4;   ///< The RMA packet's payload is in a CmaTransfer.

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

/// A single-producer, single-consumer ring of slots, with a payload ring for messages that do not
/// fit inline. Both arrays have spare room at the end, so that a message never wraps.
struct Ring {
    static constexpr std::uint32_t line_words = line / sizeof(SlotHeader);
    /// More lines let a sender run further ahead, and take more of both cores' caches.
    static constexpr std::uint32_t line_count = 256;
    static constexpr std::uint32_t word_count = line_count * line_words;
    /// Room for three of the largest messages, so that one is written while another is read.
    static constexpr std::uint32_t payload_ring_size = 256 * 1024;

    static constexpr std::uint32_t payload_ring_span(std::size_t size) noexcept {
        return static_cast<std::uint32_t>((size + line - 1) / line * line);
    }

    static constexpr std::size_t line_of(Position position) noexcept {
        return position.word / line_words % line_count;
    }

    std::uint64_t* word_at(std::uint32_t word) noexcept { return &words[word % word_count]; }
    std::byte* payload_ring_at(std::uint32_t byte) noexcept {
        return &payload_ring[byte % payload_ring_size];
    }

    /// Release by the reader pairs with acquire by the writer, who may then reuse the room.
    alignas(line_pair) std::atomic<Position> taken;
    alignas(line_pair) std::array<std::uint64_t, word_count + line_words> words;
    alignas(line_pair) std::array<std::byte, payload_ring_size + max_message> payload_ring;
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
enum class Departure : std::uint8_t { unknown, closed, abandoned };

struct Segment {
    /// Bits of `asleep`: the events for which the owner wants a wake-up while it does not poll.
    static constexpr std::uint32_t for_message = 1;
    static constexpr std::uint32_t for_room = 2;
    static constexpr std::uint32_t for_packet = 4;

    /// Ordered by the fences in Doorbell.
    alignas(line_pair) std::atomic<std::uint32_t> asleep;
    /// Set by the owner before it hangs up. Release pairs with the peer's acquire.
    std::atomic<Departure> departure;
    /// The owner can read the peer's memory, and so accepts CMA transfers. A transfer that is
    /// offered on a stale value fails and is resent, so this orders nothing.
    std::atomic<bool> accepts_cma;
    /// A random number, which the peer reads by CMA to verify the owner's pid.
    std::uint64_t token;
    Ring messages;
    Ring rma_packets;
    /// One for each cache line of `rma_packets`.
    std::array<CmaTransfer, Ring::line_count> cma_transfers;
};

inline Segment& segment_in(const SharedMemory& memory) noexcept {
    return *reinterpret_cast<Segment*>(memory.bytes().data());
}

/// Call before dropping the socket of an unclosed link, so that the peer does not report a death.
inline void mark_abandoned(const SharedMemory& ours) noexcept {
    if (ours.bytes().data() == nullptr) return;
    Departure expected = Departure::unknown;
    segment_in(ours).departure.compare_exchange_strong(expected, Departure::abandoned,
                                                       std::memory_order_release);
}

static_assert(std::atomic<Position>::is_always_lock_free);
static_assert(3 * Ring::payload_ring_span(max_message) <= Ring::payload_ring_size);

}  // namespace ferry::sm
