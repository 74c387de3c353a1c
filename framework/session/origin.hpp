// This rank's one-sided operations on one peer: cuts them into orders, and completes them from the
// replies. Runs on the data path.
#pragma once

#include "framework/core/dispatcher.hpp"
#include "framework/core/mappings.hpp"
#include "framework/session/bounded_queue.hpp"
#include "framework/session/outlet.hpp"

namespace ferry::session {

inline Transfers::Direction direction_of(const Order& order) noexcept {
    return order.kind == Order::Kind::put ? Transfers::Direction::out : Transfers::Direction::in;
}

/// The orders that one link has been given and has not answered. It answers them in turn.
struct Ledger {
    struct Chunk {
        static Chunk next_of(core::Operation& operation, std::uint64_t size, bool gauged) noexcept {
            return {&operation, operation.issued, size, direction_of(operation.order), gauged};
        }

        core::Operation* operation;  ///< Null for filler.
        std::uint64_t at;
        std::uint64_t size;
        Transfers::Direction direction;
        bool gauged;
    };

    BoundedQueue<Chunk, most_unanswered> chunks;
    /// By direction, the bytes of gauged chunks that were answered since the reader last looked.
    std::array<std::uint64_t, 2> answered{};
};

class Origin {
public:
    explicit Origin(core::Dispatcher& dispatcher) noexcept : dispatcher_(dispatcher) {}

    [[nodiscard]] core::Mappings& mappings() noexcept { return mappings_; }
    [[nodiscard]] bool is_idle() const noexcept { return !has_output() && unanswered_ == 0; }
    [[nodiscard]] bool has_output() const noexcept {
        return !waiting_.empty() || !repeats_.empty();
    }

    void start(core::Operation& operation) noexcept { waiting_.push(operation); }
    /// The operation that the next order is for, if any.
    const core::Operation* next() noexcept;

    // Each of these is false if there is no room, and then nothing has happened.
    /// The next chunk of next(): `gauged_size` bytes, or else as many as suit the link.
    bool order(Ledger& ledger, Outlet& outlet, std::uint64_t gauged_size = 0) noexcept;
    /// Filler, or a chunk that has been on another ledger.
    static bool order(Ledger::Chunk chunk, Ledger& ledger, Outlet& outlet) noexcept;

    /// Takes so much off next(), for the caller to carry and conclude.
    Ledger::Chunk cut(std::uint64_t size) noexcept;

    /// Null if no get has asked for this.
    static std::byte* place(Ledger& ledger, std::size_t size, std::size_t ahead) noexcept;
    /// False if nothing was ordered.
    bool take(Ledger& ledger, const Reply& reply, bool intact, Transfers& link) noexcept;
    /// For a chunk that is off its ledger and needs no reply any more.
    void conclude(const Ledger::Chunk& chunk, Status status) noexcept;
    /// The peer has ended. Every ledger must have been failed first.
    void fail_waiting(Status status) noexcept;

private:
    [[nodiscard]] bool is_sending(const core::Operation& operation) const noexcept {
        return !waiting_.empty() && &waiting_.front() == &operation;
    }
    std::uint64_t next_chunk(const Transfers& link, std::uint64_t most) noexcept;
    void settle(core::Operation& operation) noexcept;

    core::Dispatcher& dispatcher_;
    core::Mappings mappings_;
    core::OperationQueue waiting_;  // Only the first can be partly ordered.
    core::OperationQueue repeats_;
    std::size_t unanswered_ = 0;  // Chunks on all ledgers, less filler.
    Contest contest_;
};

}  // namespace ferry::session
