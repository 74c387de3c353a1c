// One port, and what all its queue pairs share: the protection domain, the buffers and one
// completion queue. Runs on the data path, except where a method says otherwise.
#pragma once

#include <unordered_map>

#include "buffers.hpp"
#include "connection.hpp"
#include "ports.hpp"

namespace ferry::openib {

class QueuePair;

class Device {
public:
    /// Takes the port only if it succeeds. Throws std::system_error.
    Device(Port& port, const Machine& machine);

    // Any thread may call the next six methods.
    [[nodiscard]] ibv_pd* domain() const noexcept { return domain_.get(); }
    [[nodiscard]] std::uint32_t flush_rkey() const noexcept { return flush_target_->rkey; }
    /// A failed device does no more, and its descriptors may stay readable.
    [[nodiscard]] bool has_failed() const noexcept {
        return has_failed_.load(std::memory_order_relaxed);
    }
    [[nodiscard]] bool is_down() const noexcept { return is_down_.load(std::memory_order_relaxed); }
    [[nodiscard]] int event_descriptor() const noexcept { return port_.context->async_fd; }
    void take_events() noexcept;

    // The next three run on the progress thread, and throw std::system_error.
    /// As it is now. It has no GIDs while it cannot be used.
    const Port& port();
    /// Makes the queues and the buffers, which a port that no peer uses does without.
    void open_queues();
    /// Gives the connection a queue pair, and returns its number.
    std::uint32_t make_queue_pair(Connection& connection, std::uint32_t depth,
                                  std::uint32_t& inline_size);

    /// Routes that QP number's completions to `queue_pair`. False if memory has run out.
    bool add_queue_pair(std::uint32_t number, QueuePair& queue_pair) noexcept;
    void remove_queue_pair(std::uint32_t number) noexcept { queue_pairs_.erase(number); }
    /// For a queue pair in the error state: waits briefly until the adapter has completed every
    /// receive that it had taken for it.
    void await_last_receive(const Connection& connection) noexcept;
    [[nodiscard]] Buffers& buffers() noexcept { return queues_->buffers; }

    /// How many work requests are outstanding. All of them may be flushed into the completion
    /// queue, which must never overflow.
    std::size_t pending = 0;
    [[nodiscard]] std::size_t max_pending() const noexcept {
        return std::size_t(queues_->completions->cqe) - queues_->buffers.max_for_receiving();
    }

    // As in CompletionQueue.
    bool poll() noexcept;
    void drain() noexcept {
        while (poll()) {
        }
    }
    bool arm() noexcept;
    void on_readable() noexcept;
    [[nodiscard]] int descriptor() const noexcept { return queues_->channel->fd; }

private:
    struct Queues {
        Queues(const Port& port, ibv_pd* domain, const Machine& machine);

        Owner<ibv_comp_channel, ibv_destroy_comp_channel> channel;
        Owner<ibv_cq, ibv_destroy_cq> completions;
        Buffers buffers;
        VerbsDescriptor descriptor;
    };

    Port port_;  // First, so that it is destroyed last.
    const Machine& machine_;
    Owner<ibv_pd, ibv_dealloc_pd> domain_;
    SharedMemory flush_page_;
    MemoryRegion flush_target_;
    std::array<VerbsDescriptor, 2> descriptors_;
    std::unique_ptr<Queues> queues_;
    std::unordered_map<std::uint32_t, QueuePair*> queue_pairs_;
    bool reports_last_receive_ = true;  // Until it has once failed to.
    // These order nothing.
    std::atomic<bool> has_failed_{false};
    std::atomic<bool> is_down_{false};
    std::atomic<bool> has_changed_{false};
};

}  // namespace ferry::openib
