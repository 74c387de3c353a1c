// The origin side of RMA: splits this rank's operations on one peer into chunks, issues a request
// for each, and completes the operations from the replies. Needs the worker's lock.
#pragma once

#include "framework/poll/dispatcher.hpp"
#include "framework/rma/key.hpp"
#include "framework/rma/mappings.hpp"
#include "framework/rma/protocol_tuner.hpp"

namespace ferry::rma {

/// A put, get, atomic or flush that is pending.
struct Operation : poll::Operation {
    Operation(poll::Operation base, const RmaRequest& asked, std::byte* buffer = nullptr,
              const RemoteKeys& keys = {}) noexcept
        : poll::Operation(base), request(asked), local(buffer), remote(keys) {}

    /// For an operation that is waiting to be issued.
    [[nodiscard]] bool is_validating() const noexcept {
        return issued == request.length && needs_validation;
    }

    RmaRequest request;
    std::byte* local;          ///< The source of a put; where a get or an atomic's result goes.
    RemoteKeys remote;         ///< It has no ports unless RDMA can reach the region.
    std::uint64_t issued = 0;  ///< How many bytes have been requested.
    std::uint64_t unvalidated = 0;  ///< The end of the bytes that may have come by zero copy.
    std::uint32_t chunks_in_flight = 0;
    bool repeat = false;    ///< A payload could not be copied, so the operation starts again.
    bool is_timed = false;  ///< The protocol tuner is measuring it.
    /// The target may have sent chunks of this get by zero copy. Those are right only if the region
    /// was registered until they had all arrived, which a last, empty chunk checks.
    bool needs_validation = false;
    ProtocolTuner::Measurement measurement{};
};

inline RmaTransport::Direction direction_of(const RmaRequest& request) noexcept {
    return request.kind == RmaRequest::Kind::put ? RmaTransport::Direction::out
                                                 : RmaTransport::Direction::in;
}

/// The requests that have been issued on one link and await replies, which come in order.
struct InflightQueue {
    struct Chunk {
        static Chunk next_of(Operation& operation, std::uint64_t size, bool measured) noexcept {
            return {&operation, operation.issued, size, direction_of(operation.request), measured};
        }

        Operation* operation;  ///< Null for a probe's padding.
        std::uint64_t at;
        std::uint64_t size;
        RmaTransport::Direction direction;
        bool measured;  ///< It counts towards the link's rate estimate.
    };

    RequestQueue<Chunk> chunks;
    std::size_t limit = default_max_in_flight;
    /// By direction, the bytes of measured chunks completed since the striper last looked.
    std::array<std::uint64_t, 2> completed{};
};

class Origin {
public:
    explicit Origin(poll::Dispatcher& dispatcher) noexcept : dispatcher_(dispatcher) {}

    [[nodiscard]] Mappings& mappings() noexcept { return mappings_; }
    [[nodiscard]] bool is_idle() const noexcept { return !has_output() && chunks_in_flight_ == 0; }
    [[nodiscard]] bool has_output() const noexcept {
        return !waiting_.empty() || !repeats_.empty();
    }

    void start(Operation& operation) noexcept { waiting_.push(operation); }
    /// The operation to issue next, if any. It first completes any flush that is due.
    Operation* next() noexcept;

    /// Issues the next chunk of next(): `measured_size` bytes, or else as many as suit the link.
    /// False if there is no room, and then nothing has changed.
    bool issue(InflightQueue& inflight, TxBatch& batch, std::uint64_t measured_size = 0) noexcept;
    /// Likewise for padding, or for a chunk that is resent after its link has failed.
    static bool issue(InflightQueue::Chunk chunk, InflightQueue& inflight, TxBatch& batch) noexcept;

    /// Takes `size` bytes off next(). The caller moves them, and then calls complete_chunk().
    InflightQueue::Chunk take_chunk(std::uint64_t size, bool measured = false) noexcept;

    /// Where a reply's payload goes. Null if no get has asked for it.
    static std::byte* rx_buffer_for(InflightQueue& inflight, std::size_t size,
                                    std::size_t packets_ahead) noexcept;
    /// Handles the reply to the oldest request. False if there is none, or the reply is invalid.
    bool handle_reply(InflightQueue& inflight, const RmaReply& reply, bool payload_copied,
                      RmaTransport& transport) noexcept;
    /// For a chunk that has left its queue and needs no reply any more.
    void complete_chunk(const InflightQueue::Chunk& chunk, Status status) noexcept;
    /// The caller has given the peer up, and may take its buffers back before they complete.
    void abandon() noexcept { is_abandoned_ = true; }
    /// The peer has ended. Every chunk in flight must have been completed first.
    void fail_waiting(Status status) noexcept;

private:
    [[nodiscard]] bool is_sending(const Operation& operation) const noexcept {
        return !waiting_.empty() && &waiting_.front() == &operation;
    }
    std::uint64_t next_chunk(const RmaTransport& transport, std::uint64_t most) noexcept;
    void finish(Operation& operation, bool is_validated) noexcept;
    void fail(Operation& operation, Status status) noexcept;

    poll::Dispatcher& dispatcher_;
    Mappings mappings_;
    poll::OperationQueue<Operation> waiting_;  // Only the first can be partly issued.
    poll::OperationQueue<Operation> repeats_;
    std::size_t chunks_in_flight_ = 0;  // On all links, and not counting padding.
    bool is_abandoned_ = false;
    ProtocolTuner tuner_;
};

}  // namespace ferry::rma
