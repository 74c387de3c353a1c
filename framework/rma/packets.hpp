// The wire format of RMA packets. The origin sends a request for each chunk, and the target sends
// one reply to each, in the same order. A put's request and a get's reply carry a payload.
#pragma once

#include <array>
#include <bit>
#include <ferry/bounded_queue.hpp>
#include <ferry/component.hpp>

#include "framework/base/name.hpp"
#include "framework/session/frames.hpp"

namespace ferry::rma {

/// The part of a key that names a region. The secret is random, so that a key cannot be guessed.
struct RegionName {
    using Secret = std::array<std::uint8_t, 16>;

    /// The index of a region that is named by its owner's number, which stands for the secret.
    static constexpr std::uint32_t by_number = UINT32_MAX;
    static RegionName of_number(std::uint64_t number) noexcept {
        return {std::bit_cast<Secret>(std::array<std::uint64_t, 2>{number}), by_number};
    }

    Secret secret;
    std::uint32_t index;
};

/// The first byte of every packet.
enum class PacketType : std::uint8_t { request = 1, reply, lane_close };

struct RmaRequest {
    static constexpr PacketType own_type = PacketType::request;
    /// A probe measures a link: its payload is dropped, and its reply has `chunk_size` bytes of
    /// padding. A flush is never sent.
    enum class Kind : std::uint8_t { put, get, atomic, probe, flush };

    PacketType type = own_type;
    Kind kind;
    union {
        std::uint8_t op;  ///< An atomic's ferry_atomic_op.
        RailMask rails;   ///< For a put or get, the rails on which the origin wants lanes.
    };
    std::uint8_t wants_mapping : 1;
    std::uint8_t hint : 7;  ///< The RmaTransport::Hint for the chunk's payload.
    RegionName region;
    /// The range of the whole operation, so that its first chunk is refused if its last would be.
    std::uint64_t offset;
    std::uint64_t length;
    union {
        std::uint64_t chunk_offset;  ///< Within a put or get.
        std::uint64_t operand;       ///< Of an atomic.
    };
    union {
        std::uint64_t chunk_size;
        std::uint64_t compare;
    };
};

struct RmaReply {
    static constexpr PacketType own_type = PacketType::reply;

    PacketType type = own_type;
    std::uint8_t passed_mapping;
    std::uint16_t unused;
    std::int32_t status;      ///< FERRY_AGAIN asks for the operation to be repeated.
    std::uint64_t old_value;  ///< An atomic's result.
};

/// Sent over the session to say how much one end had received on a lane when it closed it.
struct LaneClose {
    static constexpr PacketType own_type = PacketType::lane_close;

    PacketType type = own_type;
    std::uint8_t rail;
    std::uint16_t unused;
    std::uint32_t lane;
    std::uint64_t requests_received;  ///< Requests received whole.
    std::uint64_t nak_bitmap;         ///< A bit for each recent one that failed, the newest lowest.
    std::uint64_t placed;             ///< Bytes of the next one's payload.
};

/// Nothing if the bytes are not a packet of that type.
template <typename Packet>
std::optional<Packet> decode(Bytes bytes) noexcept {
    static_assert(std::has_unique_object_representations_v<Packet> &&
                  sizeof(Packet) <= RmaTransport::longest_packet);
    if (bytes.size() != sizeof(Packet) || PacketType(bytes[0]) != Packet::own_type)
        return std::nullopt;
    return session::read_as<Packet>(bytes);
}

/// Posts packets to a link, and records whether any went or wait in a batch.
struct TxBatch {
    bool post(Bytes packet, Bytes payload, RmaTransport::RegionId region_id = nullptr,
              RmaTransport::Hint hint = {}) noexcept {
        const Sent result = transport.post(packet, payload, region_id, hint);
        batched |= result == Sent::batched;
        posted |= result != Sent::no_room;
        return result != Sent::no_room;
    }

    RmaTransport& transport;
    bool posted = false;
    bool batched = false;
};

/// The payload of a probe.
inline constexpr std::array<std::byte, std::size_t{64} * 1024> padding{};

/// Replies need no flow control, since a link has at most this many requests in flight. With fewer,
/// a burst of small puts over a network would take several round trips.
inline constexpr std::size_t max_in_flight = 1024;
/// The limit for a lane, whose LaneClose has a bit for each, and within a host, where more would
/// only fill the ring.
inline constexpr std::size_t default_max_in_flight = 8 * sizeof LaneClose::nak_bitmap;

/// Has an entry for each request in flight. Most peers never have more than a few.
template <typename Entry>
using RequestQueue = BoundedQueue<Entry, max_in_flight, 8>;

}  // namespace ferry::rma
