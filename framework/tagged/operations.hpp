// The sends and receives that are pending, each inside its caller's request. Needs the worker's
// lock.
#pragma once

#include "framework/poll/operation.hpp"
#include "framework/rma/regions.hpp"
#include "framework/tagged/hash_index.hpp"
#include "framework/tagged/selector.hpp"

namespace ferry::tagged {

class PostedQueue;

struct Operation : poll::Operation {
    static Operation& in(ferry_request& request) noexcept {
        return *std::launder(reinterpret_cast<Operation*>(request.internal));
    }

    PostedQueue* posted_in = nullptr;  ///< Set only for a receive that is unmatched.
};

struct Send : Operation {
    Send(ferry_request& request, const TaggedMessage& given) noexcept
        : Operation{{&request}}, message(given) {}

    TaggedMessage message;
    rma::Region* region = nullptr;  ///< The buffer, for the receiver's get.
    std::uint32_t id = 0;           ///< Set once the receiver is to answer.
    std::size_t sent = 0;           ///< These two count the bytes of its fragments.
    std::size_t wanted = 0;
};

struct Receive : Operation, HashNode {
    // NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): PostedQueue sets the rest.
    Receive(ferry_request& request, const ReceiveBuffer& buffer, Envelope& result) noexcept
        : Operation{{&request}},
          into{buffer.buffer, buffer.size, buffer.unpack},
          envelope(result) {}

    /// How many bytes of the matched message it takes.
    [[nodiscard]] std::size_t length() const noexcept { return std::min(envelope.size, into.size); }
    [[nodiscard]] Status result() const noexcept {
        return envelope.size > into.size ? FERRY_TRUNCATED : FERRY_DONE;
    }
    /// Takes the next piece of the message, or as much of it as fits.
    void store(Bytes piece) noexcept {
        piece = piece.first(std::min(piece.size(), length() - received));
        if (into.unpack == nullptr) [[likely]] {
            copy_bytes(piece, static_cast<std::byte*>(into.buffer) + received);
        } else if (!piece.empty()) {
            into.unpack(into.buffer, piece.data(), piece.size());
        }
        received += piece.size();
    }

    ReceiveBuffer into;
    Envelope& envelope;
    std::size_t received = 0;
    // While it is posted.
    Selector selector;
    std::uint64_t sequence;
    bool is_indexed;
};

/// Constructs an operation inside the request. It is not counted as pending by the dispatcher,
/// since waiting for a match needs nothing of the progress thread.
template <typename Kind, typename... Arguments>
Kind& begin(ferry_request& request, Arguments&... arguments) noexcept {
    static_assert(sizeof(Kind) <= sizeof request.internal);
    return *new (static_cast<void*>(request.internal)) Kind(request, arguments...);
}

}  // namespace ferry::tagged
