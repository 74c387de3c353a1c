// The threads that connect queue pairs. On RoCE, ibv_modify_qp resolves the peer's MAC address,
// which blocks for a second if nothing answers, so the progress thread must not call it.
#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>

#include "connection.hpp"

namespace ferry::openib {

class Connector {
public:
    /// Starts all its threads. Throws std::runtime_error, naming the limits, if it cannot.
    Connector();
    Connector(const Connector&) = delete;
    Connector& operator=(const Connector&) = delete;
    /// Waits for the connections that have begun.
    ~Connector() { stop(); }

    /// Queues the work and returns. A failure shows as a hang-up. Any thread may call it.
    void connect(const std::shared_ptr<Connection>& connection, const Path& path) noexcept;

private:
    using Clock = std::chrono::steady_clock;

    struct Request {
        std::weak_ptr<Connection> connection;  // Weak, so that an abandoned one is skipped.
        Path path;
        Clock::time_point queued;
    };

    void serve() noexcept;
    std::optional<Request> next() noexcept;
    void stop() noexcept;

    std::mutex mutex_;  // Never held during a verb.
    std::condition_variable changed_;
    std::deque<Request> requests_;
    bool is_stopping_ = false;
    // With two, one peer that cannot be resolved holds up no other. Each counts against ulimit -u
    // for every rank of the host.
    std::array<std::thread, 2> threads_;
};

}  // namespace ferry::openib
