// One port, and what all its queue pairs share: the buffers, one completion queue, and the
// registered regions. Runs on the data path, except where a method says otherwise.
#pragma once

#include <ferry/thread_pool.hpp>

#include <map>
#include <unordered_map>

#include "buffers.hpp"
#include "connection.hpp"
#include "ports.hpp"

namespace ferry::openib {

class QueuePair;

class Device final : public CompletionQueue {
public:
    /// Takes the port only if it succeeds. Throws std::system_error for a fault that may be the
    /// port's, and std::runtime_error for one that is not.
    Device(Port& port, const Machine& machine);

    /// Any thread may ask. A failed device does no more, and its descriptors may stay readable.
    [[nodiscard]] bool has_failed() const noexcept {
        return has_failed_.load(std::memory_order_relaxed);
    }

    // The next five methods run on the progress thread.
    [[nodiscard]] const Port& port() const noexcept { return port_; }
    [[nodiscard]] int event_descriptor() const noexcept {
        return has_failed() ? -1 : port_.context->async_fd;
    }
    void take_events() noexcept;
    /// Gives the connection a queue pair, and returns its number. Throws std::system_error.
    std::uint32_t make_queue_pair(Connection& connection, std::uint32_t depth,
                                  std::uint32_t& inline_size);
    /// Queues the work and returns. A failure shows as a hang-up.
    void connect(const std::shared_ptr<Connection>& connection, const Path& path) noexcept;

    /// Routes that QP number's completions to `queue_pair`. False if memory has run out.
    bool add_queue_pair(std::uint32_t number, QueuePair& queue_pair) noexcept;
    void remove_queue_pair(std::uint32_t number) noexcept { queue_pairs_.erase(number); }
    [[nodiscard]] Buffers& buffers() noexcept { return buffers_; }

    /// How many work requests are outstanding. All of them may be flushed into the completion
    /// queue, which must never overflow.
    std::size_t pending = 0;
    [[nodiscard]] std::size_t max_pending() const noexcept {
        return std::size_t(queue_->cqe) - Buffers::for_receiving;
    }

    std::unique_ptr<MemoryRegistration> register_memory(std::span<std::byte> memory,
                                                        unsigned rights,
                                                        std::uint64_t address) noexcept;
    /// Finds an lkey for local memory: that of a region that holds it, or else that of a new
    /// registration in `temporary`, unless that is null.
    std::optional<ibv_sge> pin(std::span<std::byte> memory, bool writable,
                               MemoryRegion* temporary) noexcept;

    void drain() noexcept {
        while (poll()) {
        }
    }
    bool poll() noexcept override;
    bool arm(bool wants_messages) noexcept override;
    bool on_readable() noexcept override;
    [[nodiscard]] int descriptor() const noexcept override { return channel_->fd; }

private:
    using Clock = std::chrono::steady_clock;
    class Region;

    Port port_;  // First, so that it is destroyed last.
    bool pins_safely_;
    Owner<ibv_pd, ibv_dealloc_pd> domain_;
    Owner<ibv_comp_channel, ibv_destroy_comp_channel> channel_;
    Owner<ibv_cq, ibv_destroy_cq> queue_;
    Buffers buffers_;
    std::array<VerbsDescriptor, 3> descriptors_;
    std::atomic<bool> has_failed_{false};  // Orders nothing.
    std::unordered_map<std::uint32_t, QueuePair*> queue_pairs_;
    std::multimap<const std::byte*, const Region*> regions_;
    std::atomic<Clock::time_point> last_failed_connect_{
        Clock::time_point::min()};  // Orders nothing.
    // On RoCE, ibv_modify_qp resolves the peer's MAC address, which blocks for a second if nothing
    // answers. With two threads, one such peer holds up no other. Last, so they are joined first.
    ThreadPool connect_threads_{"ferry-openib", 2};
};

}  // namespace ferry::openib
