// The registered send buffers and the shared receive queue (SRQ) that carry the messages of all the
// peers on one port. Runs under the worker's lock.
#pragma once

#include <bitset>

#include "verbs.hpp"

namespace ferry::openib {

/// The start of every send.
struct Header {
    std::uint32_t queue_pair;  ///< The receiver's QP number, to tell whose a half-filled buffer is.
    std::uint32_t is_mtu_probe;  ///< The rest is padding, to fill one packet.
};

class Buffers {
public:
    /// The send buffers come first.
    using Index = std::uint16_t;

    static constexpr std::size_t for_sending = 64;
    static constexpr std::size_t most_for_receiving = 1024;
    static constexpr std::size_t max_count = for_sending + most_for_receiving;

    /// The port's queues have `room` for so many receives. Throws std::system_error.
    Buffers(ibv_pd* domain, const Machine& machine, std::size_t room);

    [[nodiscard]] std::size_t size() const noexcept { return size_; }
    [[nodiscard]] std::size_t max_for_receiving() const noexcept { return max_for_receiving_; }
    [[nodiscard]] ibv_srq* receive_queue() const noexcept { return queue_.get(); }
    [[nodiscard]] std::byte* at(Index index) const noexcept {
        return &blocks_[index / per_block].memory.bytes()[index % per_block * size_];
    }
    [[nodiscard]] ibv_sge sge(Index index, std::size_t length) const noexcept {
        return {reinterpret_cast<std::uintptr_t>(at(index)), std::uint32_t(length),
                blocks_[index / per_block].region->lkey};
    }
    /// A word that nobody reads, for the reads that flush writes.
    [[nodiscard]] ibv_sge scratch() const noexcept {
        ibv_sge word = sge(0, sizeof(std::uint64_t));
        word.addr += per_block * size_;
        return word;
    }

    /// Adds receive buffers, if it can, so that each of so many peers can send several at once.
    void grow_for(std::size_t peers) noexcept;

    std::optional<Index> take_for_sending() noexcept;
    void give_back(Index index) noexcept { free_.push_back(index); }

    /// Records that a receive completion has returned the buffer.
    void mark_filled(Index index) noexcept { posted_.reset(index); }
    /// Returns a buffer to the SRQ, once there is a batch of them.
    void repost(Index index) noexcept;
    /// Reposts any buffer that a destroyed queue pair had begun to fill, which gets no completion.
    void reclaim_from(std::uint32_t queue_pair) noexcept;

private:
    static constexpr std::size_t per_block = for_sending;

    struct Block {
        SharedMemory memory;  // Used because the child of a fork does not inherit it.
        MemoryRegion region;
    };

    [[nodiscard]] std::size_t count() const noexcept { return blocks_.size() * per_block; }
    void add_block();
    void post_waiting() noexcept;

    ibv_pd* domain_;
    const Machine& machine_;
    std::size_t size_;
    std::size_t max_for_receiving_;
    std::vector<Block> blocks_;
    Owner<ibv_srq, ibv_destroy_srq> queue_;
    std::vector<Index> free_;
    std::vector<Index> waiting_;
    std::bitset<max_count> posted_;
};

}  // namespace ferry::openib
