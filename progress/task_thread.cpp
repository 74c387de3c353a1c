#include "progress/task_thread.hpp"

#include <condition_variable>
#include <deque>
#include <mutex>

#include "progress/thread.hpp"

namespace ferry::progress {

struct TaskThread::Queue {
    void serve() {
        std::unique_lock lock(mutex);
        while (true) {
            changed.wait(lock, [this] { return ending || !tasks.empty(); });
            if (ending) return;
            const auto task = std::move(tasks.front());
            lock.unlock();
            task();
            lock.lock();
            tasks.pop_front();
            changed.notify_all();
        }
    }

    std::mutex mutex;  // Never held while a task runs.
    std::condition_variable changed;
    std::deque<std::function<void()>> tasks;  // The running task keeps its place at the front.
    bool ending = false;
};

TaskThread::TaskThread(const char* name)
    : queue_(std::make_shared<Queue>()),
      thread_(start_thread(name, [queue = queue_] { queue->serve(); })) {}

TaskThread::~TaskThread() {
    {
        const std::lock_guard lock(queue_->mutex);
        queue_->ending = true;
        queue_->changed.notify_all();
    }
    if (thread_.joinable()) thread_.join();
}

void TaskThread::run(std::function<void()> task) {
    const std::lock_guard lock(queue_->mutex);
    queue_->tasks.push_back(std::move(task));
    queue_->changed.notify_all();
}

std::size_t TaskThread::backlog() const {
    const std::lock_guard lock(queue_->mutex);
    return queue_->tasks.size();
}

bool TaskThread::finish_within(std::chrono::milliseconds timeout) {
    std::unique_lock lock(queue_->mutex);
    return queue_->changed.wait_for(lock, timeout, [this] { return queue_->tasks.empty(); });
}

void TaskThread::abandon() {
    if (thread_.joinable()) thread_.detach();
}

}  // namespace ferry::progress
