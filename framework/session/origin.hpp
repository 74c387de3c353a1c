// This rank's one-sided operations on one peer: cuts them into orders, and completes them from the
// replies. Runs on the data path.
#pragma once

#include "framework/core/dispatcher.hpp"
#include "framework/core/mappings.hpp"
#include "framework/session/bounded_queue.hpp"

namespace ferry::session {

/// Posts to a channel's transfer lane, and remembers what came of it.
struct Outlet {
    bool post(Bytes note, Bytes payload, Transfers::Lender lender = nullptr) noexcept {
        const Transfers::Posted result = lane.post(note, payload, lender);
        batched |= result == Transfers::Posted::batched;
        posted |= result != Transfers::Posted::no_room;
        return result != Transfers::Posted::no_room;
    }

    Transfers& lane;
    bool posted = false;
    bool batched = false;
};

class Origin {
public:
    explicit Origin(core::Dispatcher& dispatcher) noexcept : dispatcher_(dispatcher) {}

    [[nodiscard]] core::Mappings& mappings() noexcept { return mappings_; }
    [[nodiscard]] bool is_idle() const noexcept { return !has_output() && chunks_.empty(); }
    [[nodiscard]] bool has_output() const noexcept {
        return !waiting_.empty() || !repeats_.empty();
    }

    void start(core::Operation& operation) noexcept { waiting_.push(operation); }
    /// False if there is nothing that can be sent.
    bool send_one(Outlet& outlet) noexcept;

    /// Null if no get has asked for this.
    std::byte* place(std::size_t size) noexcept;
    /// False if nothing was ordered.
    bool take(const Reply& reply, bool intact, Transfers& lane) noexcept;
    void fail_all(Status status) noexcept;

private:
    struct Chunk {
        core::Operation* operation;
        std::uint64_t at;
        std::uint64_t size;
    };

    bool send_chunk(core::Operation& operation, Outlet& outlet) noexcept;
    [[nodiscard]] bool is_sending(const core::Operation& operation) const noexcept {
        return !waiting_.empty() && &waiting_.front() == &operation;
    }
    void settle(core::Operation& operation) noexcept;

    core::Dispatcher& dispatcher_;
    core::Mappings mappings_;
    core::OperationQueue waiting_;  // Only the first can be partly ordered.
    core::OperationQueue repeats_;
    BoundedQueue<Chunk, most_unanswered> chunks_;
};

}  // namespace ferry::session
