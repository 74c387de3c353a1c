// What two ranks share. Each owns an Inbox, in a memfd that both map, and the other writes to it.
//
// Latency is the number of cache lines that change cores. So a message's mark and its bytes share a
// line, positions are private, and what has been taken is published once a batch, on a line that
// the sender reads only when it seems to have run out of room. Marks have fixed places, where no
// old payload can imitate one.
#pragma once

#include <ferry/component.hpp>

#include <atomic>
#include <bit>

namespace ferry::sm {

inline constexpr std::size_t line = 64;
/// Lines are prefetched in pairs, so what different cores write is kept two lines apart.
inline constexpr std::size_t apart = 2 * line;

/// Announces a message. Storing it (release) publishes the bytes to the load that sees it
/// (acquire).
struct Mark {
    static constexpr std::uint8_t in_annex = 1;  ///< The bytes are in the annex, not in the cell.
    static constexpr std::uint8_t lap = 2;       ///< In the express slot: flips with each message.
    static constexpr std::uint8_t lent = 8;      ///< A note's payload is in the cell's Loan.
    static constexpr std::uint8_t took_lap = 4;  ///< The lap of the last express message taken.

    std::uint32_t size;
    /// In a cell: how many cells have been written, with this one. In the express slot: before it.
    std::uint16_t cells;
    Tag tag;
    std::uint8_t flags;
};

template <std::size_t Size>
struct alignas(Size) Slot {
    static constexpr std::size_t capacity = Size - sizeof(Mark);

    [[nodiscard]] Mark load() const noexcept {
        return std::bit_cast<Mark>(mark.load(std::memory_order_acquire));
    }
    void store(Mark announced) noexcept {
        mark.store(std::bit_cast<std::uint64_t>(announced), std::memory_order_release);
    }

    std::atomic<std::uint64_t> mark;
    std::array<std::byte, capacity> bytes;
};

using Cell = Slot<line>;
/// The two directions' express slots share one line. The line that brings a small request then
/// carries its reply, and a round trip moves one line back and forth instead of two.
using ExpressSlot = Slot<line / 2>;

/// How far a reader or writer has come. Both counts wrap.
struct Position {
    bool operator==(const Position&) const = default;

    std::uint32_t cells = 0;
    std::uint32_t annex = 0;
};

struct Ring {
    /// More cells let a sender run further ahead, and take more of both cores' caches.
    static constexpr std::uint32_t cell_count = 256;
    /// Room for three of the largest messages, so that one is written while another is read.
    static constexpr std::uint32_t annex_size = 256 * 1024;

    static constexpr std::uint32_t span(std::size_t size) noexcept {
        return static_cast<std::uint32_t>((size + line - 1) / line * line);
    }

    /// Release by the reader pairs with acquire by the writer, who may then reuse the room.
    alignas(apart) std::atomic<Position> taken;
    alignas(apart) std::array<Cell, cell_count> cells;
    /// A message that starts near the end runs on past it, and is never split.
    alignas(apart) std::array<std::byte, annex_size + max_message> annex;
};

/// A payload that is copied straight from the sender's memory to the receiver's, in pieces. The
/// receiver claims them from the front and the sender, if it is polling, from the back.
struct alignas(apart) Loan {
    struct Unclaimed {
        std::uint16_t front;
        std::uint16_t back;
    };

    std::uint64_t source;
    std::uint32_t size;
    std::uint32_t piece;
    /// Zero until the receiver has a place. Release pairs with the sender's acquire.
    std::atomic<std::uint64_t> destination;
    std::atomic<Unclaimed> unclaimed;
    /// Counts down to zero. Release pairs with the acquire of whoever waits for that.
    std::atomic<std::uint32_t> unfinished;
    std::atomic<bool> spoilt;  ///< Ordered by `unfinished`.
};

struct Inbox {
    /// What the owner wants its bell rung for, while it does not poll.
    static constexpr std::uint32_t for_message = 1;
    static constexpr std::uint32_t for_room = 2;
    static constexpr std::uint32_t for_note = 4;

    /// Only the leader's are used: the first by the leader, the second by the follower.
    alignas(apart) std::array<ExpressSlot, 2> express;
    alignas(apart) std::atomic<std::uint32_t> asleep;
    /// Set by the owner before it hangs up in good order.
    std::atomic<bool> closed;
    /// The owner can read the peer's memory, and takes payloads of this size or more as loans. Zero
    /// if it cannot. Whatever is sent on a stale value is spoilt and repeated, so it orders
    /// nothing.
    std::atomic<std::uint32_t> least_loan;
    /// A random number, by which the peer proves a pid to be the owner's.
    std::uint64_t token;
    Ring messages;
    Ring notes;
    std::array<Loan, Ring::cell_count> loans;  ///< One for each cell of `notes`.
};

inline Inbox& inbox_in(const SharedMemory& memory) noexcept {
    return *reinterpret_cast<Inbox*>(memory.bytes().data());
}

static_assert(std::atomic<Position>::is_always_lock_free);
static_assert(3 * Ring::span(max_message) <= Ring::annex_size);

}  // namespace ferry::sm
