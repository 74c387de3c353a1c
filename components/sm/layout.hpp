// What two ranks share. Each owns an Inbox, in a memfd that both map, and the other writes to it.
//
// Latency is the number of cache lines that change cores. So a message's mark and its bytes share a
// line, positions are private, and what has been taken is published once a batch, on a line that
// the sender reads only when it seems to have run out of room. The writer clears lines before
// the reader can get to them, so no old payload can imitate a mark.
#pragma once

#include <ferry/component.hpp>

#include <atomic>
#include <bit>

namespace ferry::sm {

inline constexpr std::size_t line = 64;
/// Lines are prefetched in pairs, so what different cores write is kept two lines apart.
inline constexpr std::size_t apart = 2 * line;

/// Announces a message. Storing it (release) publishes the bytes to the load that sees it
/// (acquire). Until then its place holds zero.
struct SlotHeader {
    static constexpr std::uint8_t in_payload_ring =
        1;                                       ///< The bytes are there, and not behind the mark.
    static constexpr std::uint8_t in_burst = 2;  ///< The sender has not polled since its last one.
    static constexpr std::uint8_t offered = 4;   ///< A note's payload is in a Loan.

    /// The most bytes that can follow a mark.
    static constexpr std::size_t capacity = line - 8;
    /// The words that a mark and so many bytes take up.
    static constexpr std::uint32_t span(std::size_t size) noexcept {
        return std::uint32_t((size + 15) / 8);
    }

    explicit operator bool() const noexcept { return stride != 0; }

    std::uint32_t size;
    Tag tag;
    std::uint8_t flags;
    std::uint16_t stride;  ///< In words, to the next mark.
};

/// How far a reader or writer has come. Both counts wrap. Aligned, so that its atomic is no call.
struct alignas(8) Position {
    bool operator==(const Position&) const = default;

    std::uint32_t word = 0;
    std::uint32_t payload_ring = 0;
};

/// In both arrays, a message that starts near the end runs on past it, and is never split.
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
    alignas(apart) std::atomic<Position> taken;
    alignas(apart) std::array<std::uint64_t, word_count + line_words> words;
    alignas(apart) std::array<std::byte, payload_ring_size + max_message> payload_ring;
};

/// A payload that is copied straight from the sender's memory to the receiver's, in pieces. The
/// receiver claims them from the front and the sender, if it is polling, from the back.
struct alignas(apart) CmaTransfer {
    struct alignas(4) Untaken {
        std::uint16_t front;
        std::uint16_t back;
    };

    std::uint64_t source;
    std::uint32_t size;
    std::uint32_t piece;
    /// Zero until the receiver has a place. Release pairs with the sender's acquire.
    std::atomic<std::uint64_t> destination;
    std::atomic<Untaken> untaken;
    /// Counts down to zero. Release pairs with the acquire of whoever waits for that.
    std::atomic<std::uint32_t> unfinished;
    std::atomic<bool> failed;  ///< Ordered by `unfinished`.
};

/// How a process left a link. One that dies says nothing.
enum class Departure : std::uint8_t { unsaid, closed, abandoned };

struct Segment {
    /// What the owner wants its bell rung for, while it does not poll.
    static constexpr std::uint32_t for_message = 1;
    static constexpr std::uint32_t for_room = 2;
    static constexpr std::uint32_t for_packet = 4;

    alignas(apart) std::atomic<std::uint32_t> asleep;
    /// Set by the owner before it hangs up. Release pairs with the peer's acquire.
    std::atomic<Departure> departure;
    /// The owner can read the peer's memory, and so takes large payloads as loans. Whatever is sent
    /// on a stale value is spoilt and repeated, so it orders nothing.
    std::atomic<bool> accepts_cma;
    /// A random number, by which the peer proves a pid to be the owner's.
    std::uint64_t token;
    Ring messages;
    Ring rma_packets;
    std::array<CmaTransfer, Ring::line_count> cma_transfers;  ///< One for each line of `notes`.
};

inline Segment& segment_in(const SharedMemory& memory) noexcept {
    return *reinterpret_cast<Segment*>(memory.bytes().data());
}

/// Before the socket of a link that has not been closed goes, so that is not taken for a death.
inline void mark_abandoned(const SharedMemory& ours) noexcept {
    if (ours.bytes().data() == nullptr) return;
    Departure unsaid = Departure::unsaid;
    segment_in(ours).departure.compare_exchange_strong(unsaid, Departure::abandoned,
                                                       std::memory_order_release);
}

static_assert(std::atomic<Position>::is_always_lock_free);
static_assert(3 * Ring::payload_ring_span(max_message) <= Ring::payload_ring_size);

}  // namespace ferry::sm
