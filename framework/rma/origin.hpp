// This rank's one-sided operations on one peer: cuts them into orders, and completes them from the
// replies. Runs on the data path.
#pragma once

#include "framework/base/bounded_queue.hpp"
#include "framework/poll/dispatcher.hpp"
#include "framework/rma/mappings.hpp"
#include "framework/rma/operation.hpp"
#include "framework/rma/tx_batch.hpp"

namespace ferry::rma {

inline RmaTransport::Direction direction_of(const RmaRequest& request) noexcept {
    return request.kind == RmaRequest::Kind::put ? RmaTransport::Direction::out
                                                 : RmaTransport::Direction::in;
}

/// The orders that one link has been given and has not answered. It answers them in turn.
struct InflightQueue {
    struct Chunk {
        static Chunk next_of(Operation& operation, std::uint64_t size, bool measured) noexcept {
            return {&operation, operation.issued, size, direction_of(operation.request), measured};
        }

        Operation* operation;  ///< Null for filler.
        std::uint64_t at;
        std::uint64_t size;
        RmaTransport::Direction direction;
        bool measured;
    };

    BoundedQueue<Chunk, most_unanswered> chunks;
    /// By direction, the bytes of gauged chunks that were answered since the reader last looked.
    std::array<std::uint64_t, 2> answered{};
};

class Origin {
public:
    explicit Origin(poll::Dispatcher& dispatcher) noexcept : dispatcher_(dispatcher) {}

    [[nodiscard]] Mappings& mappings() noexcept { return mappings_; }
    [[nodiscard]] bool is_idle() const noexcept { return !has_output() && unanswered_ == 0; }
    [[nodiscard]] bool has_output() const noexcept {
        return !waiting_.empty() || !repeats_.empty();
    }

    void start(Operation& operation) noexcept { waiting_.push(operation); }
    /// The operation that the next order is for, if any.
    const Operation* next() noexcept;

    // Each of these is false if there is no room, and then nothing has happened.
    /// The next chunk of next(): `gauged_size` bytes, or else as many as suit the link.
    bool issue(InflightQueue& inflight, TxBatch& batch, std::uint64_t measured_size = 0) noexcept;
    /// Filler, or a chunk that has been on another ledger.
    static bool issue(InflightQueue::Chunk chunk, InflightQueue& inflight, TxBatch& batch) noexcept;

    /// Takes so much off next(), for the caller to carry and conclude.
    InflightQueue::Chunk cut(std::uint64_t size) noexcept;

    /// Null if no get has asked for this.
    static std::byte* rx_buffer_for(InflightQueue& inflight, std::size_t size,
                                    std::size_t ahead) noexcept;
    /// False if nothing was ordered.
    bool take(InflightQueue& inflight, const RmaReply& reply, bool intact,
              RmaTransport& link) noexcept;
    /// For a chunk that is off its ledger and needs no reply any more.
    void conclude(const InflightQueue::Chunk& chunk, Status status) noexcept;
    /// The peer has ended. Every ledger must have been failed first.
    void fail_waiting(Status status) noexcept;

private:
    [[nodiscard]] bool is_sending(const Operation& operation) const noexcept {
        return !waiting_.empty() && &waiting_.front() == &operation;
    }
    std::uint64_t next_chunk(const RmaTransport& link, std::uint64_t most) noexcept;
    void settle(Operation& operation) noexcept;

    poll::Dispatcher& dispatcher_;
    Mappings mappings_;
    poll::OperationQueue<Operation> waiting_;  // Only the first can be partly ordered.
    poll::OperationQueue<Operation> repeats_;
    std::size_t unanswered_ = 0;  // Chunks on all ledgers, less filler.
    ProtocolTuner tuner_;
};

}  // namespace ferry::rma
