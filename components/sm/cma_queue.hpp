// One rank's side of the cross-memory attach (CMA) transfers that are open in one direction, oldest
// first. Runs under the worker's lock.
//
// Each rank copies its own half of every transfer before it helps with the other's, so that the
// halves of a reused buffer stay in the same two caches. Small transfers share a system call.
#pragma once

#include <ferry/bounded_queue.hpp>

#include "peer_memory.hpp"

namespace ferry::sm {

class CmaQueue {
public:
    enum class Role { sender, receiver };

    /// How many transfers the receiver accepts at once. With fewer, each rank would wait more often
    /// for the other to finish its share.
    static constexpr std::size_t max_accepted = 16;

    struct Active {
        [[nodiscard]] bool is_finished() const noexcept {
            return transfer->unfinished.load(std::memory_order_acquire) == 0;
        }
        [[nodiscard]] bool has_unclaimed() const noexcept {
            const CmaTransfer::Unclaimed unclaimed =
                transfer->unclaimed.load(std::memory_order_relaxed);
            return unclaimed.front < unclaimed.back;
        }
        /// Fails the pieces that nobody has taken. One that is being copied is left to finish.
        void fail() const noexcept;

        CmaTransfer* transfer;
        Bytes local;
        RmaTransport::RegionId region_id;
    };

    CmaQueue(Role role, PeerMemory& peer) noexcept : role_(role), peer_(peer) {}

    [[nodiscard]] bool empty() const noexcept { return open_.empty(); }
    [[nodiscard]] std::size_t size() const noexcept { return open_.size(); }
    [[nodiscard]] const Active& operator[](std::size_t index) const noexcept {
        return open_[index];
    }

    /// Must succeed before an offer. A receiver always has room.
    [[nodiscard]] bool make_room() noexcept { return open_.make_room(); }
    void offer(CmaTransfer& transfer, Bytes payload, RmaTransport::RegionId region_id) noexcept;
    /// With a null buffer, the payload is dropped.
    void accept(CmaTransfer& transfer, std::byte* buffer, std::size_t size) noexcept;
    void pop() noexcept { open_.pop(); }

    /// Takes some pieces and copies them in one system call. False if there were none. With
    /// `alone`, the peer is not expected to help, so whole transfers are taken.
    bool copy(bool alone = false) noexcept;

private:
    Role role_;
    PeerMemory& peer_;
    BoundedQueue<Active, Geometry::max_ring_lines, max_accepted> open_;
};

}  // namespace ferry::sm
