// One port, and what all its queue pairs share: the buffers, one completion queue, and the
// registered regions. Runs on the data path, except where a method says otherwise.
#pragma once

#include <map>
#include <unordered_map>

#include "buffers.hpp"
#include "ports.hpp"

namespace ferry::openib {

class QueuePair;

class Device final : public Completions {
public:
    /// Takes the port only if it succeeds. Throws std::system_error.
    Device(Port& port, const Machine& machine);

    // On the progress thread.
    [[nodiscard]] const Port& port() const noexcept { return port_; }
    [[nodiscard]] int event_descriptor() const noexcept { return port_.context->async_fd; }
    void take_events() noexcept;
    /// Null, with errno set, if the device refuses. A fatal event shuts `socket` down.
    ibv_qp* make_queue_pair(std::uint32_t depth, std::uint32_t& inline_size,
                            std::atomic<int>& socket) noexcept;

    /// False if memory has run out.
    bool enlist(std::uint32_t number, QueuePair& queue_pair) noexcept;
    void forget(std::uint32_t number) noexcept { queue_pairs_.erase(number); }
    [[nodiscard]] Buffers& buffers() noexcept { return buffers_; }

    /// Work requests whose end has not been seen. Any of them may be flushed into the completion
    /// queue, which must never overflow.
    std::size_t pending = 0;
    [[nodiscard]] std::size_t most_pending() const noexcept {
        return std::size_t(queue_->cqe) - Buffers::for_receiving;
    }

    std::unique_ptr<Exposure> expose(std::span<std::byte> memory, unsigned rights,
                                     std::uint64_t address) noexcept;
    /// Describes local memory to the device: by a region that holds it, or else by `temporary`.
    std::optional<ibv_sge> pin(std::span<std::byte> memory, bool writable,
                               MemoryRegion* temporary) noexcept;

    bool poll() noexcept override;
    bool arm() noexcept override;
    void notice() noexcept override;
    [[nodiscard]] int descriptor() const noexcept override { return channel_->fd; }

private:
    class Region;

    Port port_;  // First, so that it goes last.
    bool pins_safely_;
    Owner<ibv_pd, ibv_dealloc_pd> domain_;
    Owner<ibv_comp_channel, ibv_destroy_comp_channel> channel_;
    Owner<ibv_cq, ibv_destroy_cq> queue_;
    Buffers buffers_;
    std::array<Borrowed, 3> descriptors_;
    bool has_failed_ = false;  // On the progress thread.
    std::unordered_map<std::uint32_t, QueuePair*> queue_pairs_;
    std::multimap<const std::byte*, const Region*> regions_;
};

}  // namespace ferry::openib
