// A thread for calls that may block, so that the progress thread never makes them.
#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>
#include <thread>

namespace ferry::progress {

/// Runs tasks in order. Any thread may call.
class TaskThread {
public:
    /// Starts the thread now, since none may be left when it is needed. Throws ThreadRefused.
    explicit TaskThread(const char* name);
    TaskThread(const TaskThread&) = delete;
    TaskThread& operator=(const TaskThread&) = delete;
    /// Drops the tasks that have not begun, and waits for the one that has.
    ~TaskThread();

    /// The task must not throw.
    void run(std::function<void()> task);
    [[nodiscard]] std::size_t backlog() const;
    /// False if tasks remain when the time is up.
    bool finish_within(std::chrono::milliseconds timeout);
    /// Before destruction: leaves a task that is stuck to end by itself.
    void abandon();

private:
    struct Queue;

    std::shared_ptr<Queue> queue_;
    std::thread thread_;
};

}  // namespace ferry::progress
