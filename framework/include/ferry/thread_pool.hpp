// A fixed number of threads for calls that may block, which ferry's other threads must never make.
#pragma once

#include <ferry/ferry.hpp>

#include <functional>
#include <thread>

namespace ferry {

/// Starts tasks in order, on threads that take no signals. Any thread may call.
class FERRY_API ThreadPool {
public:
    /// Make it when the context opens, since a limit may prevent new threads later. Throws
    /// std::runtime_error, which names the limits.
    ThreadPool(const char* name, unsigned threads);
    /// Drops the tasks that have not begun, and waits for those that have.
    ~ThreadPool();

    /// A task may throw std::bad_alloc, which ends it, and nothing else.
    void run(std::function<void()> task);
    /// How many tasks have not finished.
    [[nodiscard]] std::size_t backlog() const;
    /// False if tasks remain when the time is up.
    bool finish_within(std::chrono::milliseconds timeout);
    /// Before destruction: leaves tasks that are stuck to end by themselves.
    void abandon();

private:
    struct Queue;

    ThreadPool();

    std::shared_ptr<Queue> queue_;
    std::vector<std::thread> threads_;
};

}  // namespace ferry
