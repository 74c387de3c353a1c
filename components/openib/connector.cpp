#include "connector.hpp"

#include <fmt/format.h>
#include <sys/resource.h>

namespace ferry::openib {
namespace {

// After a failure, requests that have waited this long fail untried. Otherwise a fabric on which
// nothing resolves would cost a second for each peer in turn, before any could move to tcp. A
// shorter time would let a few bad peers cost the good ones a reconnect.
constexpr std::chrono::seconds longest_wait_behind_failures{2};

std::string process_limit() {
    rlimit limit{};
    getrlimit(RLIMIT_NPROC, &limit);
    return limit.rlim_cur == RLIM_INFINITY ? "unlimited" : std::to_string(limit.rlim_cur);
}

}  // namespace

Connector::Connector() {
    try {
        for (std::thread& thread : threads_)
            thread = start_component_thread("ferry-openib", [this] { serve(); });
    } catch (const std::exception& error) {
        stop();
        throw std::runtime_error(
            fmt::format("its {} threads cannot be started, with ulimit -u at {}; a pids cgroup may "
                        "set another limit ({})",
                        threads_.size(), process_limit(), error.what()));
    }
}

void Connector::connect(const std::shared_ptr<Connection>& connection, const Path& path) noexcept
    try {
    const std::lock_guard lock(mutex_);
    requests_.push_back({connection, path, Clock::now()});
    changed_.notify_one();
} catch (const std::bad_alloc&) {
    connection->hang_up();
}

void Connector::serve() noexcept {
    Clock::time_point last_failure = Clock::time_point::min();
    while (const std::optional<Request> request = next()) {
        const std::shared_ptr<Connection> connection = request->connection.lock();
        if (!connection) continue;
        if (request->queued + longest_wait_behind_failures < last_failure) {
            connection->hang_up();
        } else if (!connection->connect(request->path)) {
            last_failure = Clock::now();
        }
    }
}

// Waits for a request. Returns nothing once the connector is stopping.
std::optional<Connector::Request> Connector::next() noexcept {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return is_stopping_ || !requests_.empty(); });
    if (is_stopping_) return std::nullopt;
    Request request = std::move(requests_.front());
    requests_.pop_front();
    return request;
}

void Connector::stop() noexcept {
    {
        const std::lock_guard lock(mutex_);
        is_stopping_ = true;
    }
    changed_.notify_all();
    for (std::thread& thread : threads_) {
        if (thread.joinable()) thread.join();
    }
}

}  // namespace ferry::openib
