// The registered send buffers and the shared receive queue (SRQ) that carry all peers' messages.
// Their size is fixed, however many peers there are. Runs under the worker's lock.
#pragma once

#include <bitset>

#include "verbs.hpp"

namespace ferry::openib {

/// The start of every send.
struct Header {
    std::uint32_t queue_pair;  ///< The receiver's QP number, to tell whose a half-filled buffer is.
    std::uint32_t is_mtu_probe;  ///< The rest is padding, to fill one packet.
};

/// Whether ulimit -l is so low that the buffers and queues must leave room for peers and regions.
bool is_locked_memory_scarce() noexcept;

class Buffers {
public:
    using Index = std::uint16_t;

    static constexpr std::size_t for_receiving = 128;
    static constexpr std::size_t for_sending = 64;

    /// Throws std::system_error.
    Buffers(ibv_pd* domain, const Machine& machine);

    [[nodiscard]] std::size_t size() const noexcept { return size_; }
    [[nodiscard]] ibv_srq* receive_queue() const noexcept { return queue_.get(); }
    [[nodiscard]] std::byte* at(Index index) const noexcept {
        return &memory_.bytes()[index * size_];
    }
    [[nodiscard]] ibv_sge sge(Index index, std::size_t length) const noexcept {
        return {reinterpret_cast<std::uintptr_t>(at(index)), std::uint32_t(length), region_->lkey};
    }

    std::optional<Index> take_for_sending() noexcept;
    void give_back(Index index) noexcept { free_.push_back(index); }

    /// Records that a receive completion has returned the buffer.
    void mark_filled(Index index) noexcept { posted_.reset(index); }
    /// Returns a buffer to the SRQ, once there is a batch of them.
    void repost(Index index) noexcept;
    /// Reposts any buffer that a destroyed queue pair had begun to fill, which gets no completion.
    void reclaim_from(std::uint32_t queue_pair) noexcept;

private:
    void post_waiting() noexcept;

    std::size_t size_;
    SharedMemory memory_;  // Used because the child of a fork does not inherit it.
    MemoryRegion region_;
    Owner<ibv_srq, ibv_destroy_srq> queue_;
    std::vector<Index> free_;
    std::vector<Index> waiting_;
    std::bitset<for_receiving> posted_;
};

}  // namespace ferry::openib
