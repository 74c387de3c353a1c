// One rank's side of the loans that are open in one direction, oldest first. On the data path.
//
// Each rank copies its own half of every loan before it helps with the other's, so that the halves
// of a buffer that is used again stay in the same two caches. Small loans share a system call.
#pragma once

#include "peer_memory.hpp"

namespace ferry::sm {

class CmaQueue {
public:
    enum class Role { sender, receiver };

    /// How many loans the borrower finds places for at once. With fewer, each rank would wait more
    /// often for the other to finish its share.
    static constexpr std::size_t most_placed = 16;

    struct Open {
        [[nodiscard]] bool is_finished() const noexcept {
            return transfer->unfinished.load(std::memory_order_acquire) == 0;
        }
        [[nodiscard]] bool has_untaken() const noexcept {
            const CmaTransfer::Untaken untaken = transfer->untaken.load(std::memory_order_relaxed);
            return untaken.front < untaken.back;
        }
        /// A piece that has been claimed is left to be finished.
        void fail() const noexcept;

        CmaTransfer* transfer;
        Bytes local;
        RmaTransport::RegionId region_id;
    };

    CmaQueue(Role role, PeerMemory& peer) noexcept : role_(role), peer_(peer) {}

    [[nodiscard]] bool empty() const noexcept { return end_ == first_; }
    [[nodiscard]] std::size_t size() const noexcept { return end_ - first_; }
    [[nodiscard]] const Open& operator[](std::size_t index) const noexcept {
        return open_[(first_ + index) % open_.size()];
    }

    void offer(CmaTransfer& transfer, Bytes payload, RmaTransport::RegionId region_id) noexcept;
    /// With a null place, the payload is dropped.
    void accept(CmaTransfer& transfer, std::byte* place, std::size_t size) noexcept;
    void pop() noexcept { ++first_; }

    /// Claims some pieces and copies them. False if there were none.
    bool copy() noexcept;

private:
    Role role_;
    PeerMemory& peer_;
    std::size_t first_ = 0;
    std::size_t end_ = 0;
    std::array<Open, Ring::line_count> open_{};
};

}  // namespace ferry::sm
