// The wire format of tagged messages. A matcher has two handler tags. A message on the first is an
// eager one with nothing but its 8-byte tag in front. One on the second begins with a Header.
//
//   eager       ->                                        and `finished` <- if it is synchronous
//   pipelined   ->   fragments ->                         likewise
//   rendezvous  ->   the receiver's get <-                `finished` <-
//   rendezvous  ->   `clear_to_send` <-   fragments ->    if either end packs, or it is short
#pragma once

#include <cstdint>

namespace ferry::tagged {

enum class Kind : std::uint8_t {
    eager = 1,
    pipelined,
    rendezvous,
    clear_to_send,
    fragment,
    finished,
    credit,
    credit_wanted
};

/// A fragment follows it directly, and belongs to a pipelined message, or else to the earliest
/// clear_to_send that is unfinished. An empty one says that the sender could not pack the rest.
struct Header {
    Kind kind;
    std::uint8_t unused = 0;
    std::int16_t status = 0;  ///< How a send has finished.
    std::uint32_t send_id = 0;
};

/// The payload follows.
struct EagerHeader : Header {
    std::uint64_t tag;
    std::uint64_t immediate;
};

/// Also for a pipelined message. In a rendezvous, the key of the sender's buffer may follow.
struct RendezvousHeader : EagerHeader {
    std::uint64_t size;
};

/// What a receiver sends back.
struct Reply : Header {
    std::uint64_t bytes = 0;  ///< That are to be sent, or of credit.
};

/// A pipelined message may be so many times as long as the eager limit. Beyond that, its copies
/// cost more than the round trip of a rendezvous.
inline constexpr std::size_t max_pipelined_multiple = 4;

/// The credit that an eager message takes until it is matched: about the memory that it can occupy.
constexpr std::uint64_t credit_for(std::uint64_t size) noexcept {
    return size + 256;
}

}  // namespace ferry::tagged
