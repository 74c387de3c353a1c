// One-sided operations on the wire. The origin sends orders, each for one chunk, and the target
// sends one reply to each, in the same order. A put's order and a get's reply carry a payload.
#pragma once

#include <array>
#include <ferry/component.hpp>

namespace ferry::session {

/// The part of a key that names a region. The secret is what cannot be guessed.
struct RegionName {
    using Secret = std::array<std::uint8_t, 16>;

    Secret secret;
    std::uint32_t index;
};

struct Order {
    /// A trial measures a link: its payload is dropped, and its reply has `second` bytes of filler.
    /// A flush is never sent.
    enum class Kind : std::uint8_t { put, get, atomic, trial, flush };

    RegionName region;
    Kind kind;
    std::uint8_t op;  ///< An atomic's ferry_atomic_op.
    std::uint8_t wants_mapping;
    std::uint8_t unused;
    /// The whole operation, so that its first chunk is refused if its last would be.
    std::uint64_t offset;
    std::uint64_t length;
    /// For an atomic, the operand and the value to compare. Otherwise, this chunk's place and size.
    std::uint64_t first;
    std::uint64_t second;
};

/// Told from an order by its size.
struct Reply {
    std::int32_t status;  ///< FERRY_AGAIN asks for the operation to be repeated.
    std::uint32_t passed_mapping;
    std::uint64_t before;  ///< An atomic's result.
};

/// What one end had taken from a lane when it closed it. Told from the others by its size.
struct Tally {
    std::uint32_t rail;
    std::uint32_t lane;
    std::uint64_t taken;     ///< Whole orders.
    std::uint64_t refusals;  ///< A bit for each of the last of those, the newest lowest.
    std::uint64_t placed;    ///< Bytes of the next one's payload.
};

inline constexpr std::array<std::byte, std::size_t{64} * 1024> filler{};

/// Replies need no credit, since a link has at most this many orders unanswered.
inline constexpr std::size_t most_unanswered = 64;

static_assert(most_unanswered <= 8 * sizeof Tally::refusals);
static_assert(std::has_unique_object_representations_v<Order> &&
              sizeof(Order) <= Transfers::longest_note);

}  // namespace ferry::session
