// All the ports of one context, and what their queue pairs share: the registered memory, the
// limit on their number, and the threads that connect them. As a CompletionQueue it runs on the
// data path, and polls the ports that are in use.
#pragma once

#include <ferry/thread_pool.hpp>

#include <deque>

#include "device.hpp"
#include "registrations.hpp"

namespace ferry::openib {

class Devices final : public CompletionQueue {
public:
    /// Opens those of the ports that it can, and adds the faults of the others to `found`. Throws
    /// std::runtime_error for a fault that is no port's.
    Devices(FoundPorts& found, const Values& values, const Machine& machine);

    // Any thread may call the next three.
    /// What this rank publishes, by port number.
    [[nodiscard]] std::span<const PortRecord> records() const noexcept { return records_; }
    [[nodiscard]] Device& operator[](PortNumber port) noexcept { return *devices_[port]; }
    [[nodiscard]] Registrations& registrations() noexcept { return registrations_; }

    // The next five run on the progress thread.
    [[nodiscard]] int event_descriptor() const noexcept { return events_.get(); }
    void take_events() noexcept;
    [[nodiscard]] Fabric::LinkCount links() const noexcept {
        return {queue_pairs_.load(std::memory_order_relaxed), max_queue_pairs_};
    }
    /// The adapter has refused a queue pair. False if this rank has too few to manage with.
    bool lower_limit() noexcept;
    /// It counts towards links() for as long as it exists. Throws std::bad_alloc.
    std::shared_ptr<Connection> new_connection() {
        return std::make_shared<Connection>(queue_pairs_);
    }
    /// Queues the work and returns. A failure shows as a hang-up.
    void connect(const std::shared_ptr<Connection>& connection, const Path& path) noexcept;

    /// Has that port polled from now on. False if it cannot be.
    bool start_polling(Device& device) noexcept;
    bool poll() noexcept override;
    bool arm(bool wants_messages) noexcept override;
    bool on_readable() noexcept override;
    [[nodiscard]] int descriptor() const noexcept override { return completions_.get(); }

private:
    using Clock = std::chrono::steady_clock;

    void add(Port& port, const Machine& machine);

    std::atomic<std::size_t> queue_pairs_{0};  // Orders nothing.
    std::size_t max_queue_pairs_;
    std::vector<std::unique_ptr<Device>> devices_;
    std::vector<PortRecord> records_;
    Registrations registrations_;
    Descriptor events_;  // These two are epoll sets.
    Descriptor completions_;
    std::vector<Device*> polled_;
    std::atomic<Clock::time_point> last_failed_connect_{
        Clock::time_point::min()};  // Orders nothing.
    // On RoCE, ibv_modify_qp resolves the peer's MAC address, which blocks for a second if nothing
    // answers. With two threads, one such peer holds up no other. Last, so they are joined first.
    std::optional<ThreadPool> connect_threads_;
};

}  // namespace ferry::openib
