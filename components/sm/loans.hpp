// One rank's side of the loans that are open in one direction, oldest first. On the data path.
//
// Each rank copies its own half of every loan before it helps with the other's, so that the halves
// of a buffer that is used again stay in the same two caches. Small loans share a system call.
#pragma once

#include "peer_memory.hpp"

namespace ferry::sm {

class Loans {
public:
    enum class Role { lender, borrower };

    /// How many loans the borrower finds places for at once. With fewer, each rank would wait more
    /// often for the other to finish its share.
    static constexpr std::size_t most_placed = 16;

    struct Open {
        [[nodiscard]] bool is_finished() const noexcept {
            return loan->unfinished.load(std::memory_order_acquire) == 0;
        }
        [[nodiscard]] bool has_unclaimed() const noexcept {
            const Loan::Unclaimed unclaimed = loan->unclaimed.load(std::memory_order_relaxed);
            return unclaimed.front < unclaimed.back;
        }
        /// A piece that has been claimed is left to be finished.
        void spoil() const noexcept;

        Loan* loan;
        Bytes local;
        Transfers::Lender lender;
    };

    Loans(Role role, PeerMemory& peer) noexcept : role_(role), peer_(peer) {}

    [[nodiscard]] bool empty() const noexcept { return end_ == first_; }
    [[nodiscard]] std::size_t size() const noexcept { return end_ - first_; }
    [[nodiscard]] const Open& operator[](std::size_t index) const noexcept {
        return open_[(first_ + index) % open_.size()];
    }

    void lend(Loan& loan, Bytes payload, Transfers::Lender lender) noexcept;
    /// With a null place, the payload is dropped.
    void borrow(Loan& loan, std::byte* place, std::size_t size) noexcept;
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
