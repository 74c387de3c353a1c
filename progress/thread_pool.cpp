#include <ferry/thread_pool.hpp>

#include <condition_variable>
#include <deque>
#include <mutex>

#include "progress/thread.hpp"

namespace ferry {

struct [[gnu::visibility("hidden")]] ThreadPool::Queue {
    void serve() {
        std::unique_lock lock(mutex);
        while (true) {
            changed.wait(lock, [this] { return ending || !tasks.empty(); });
            if (ending) return;
            try {
                const auto task = std::move(tasks.front());
                tasks.pop_front();
                lock.unlock();
                task();
            } catch (const std::bad_alloc&) {
                // Whoever needs the result asks again, or times out.
            }
            lock.lock();
            --unfinished;
            changed.notify_all();
        }
    }

    std::mutex mutex;  // Never held while a task runs.
    std::condition_variable changed;
    std::deque<std::function<void()>> tasks;
    std::size_t unfinished = 0;
    bool ending = false;
};

ThreadPool::ThreadPool() : queue_(std::make_shared<Queue>()) {}

// It delegates, so that the destructor ends the earlier threads if a later one cannot start.
ThreadPool::ThreadPool(const char* name, unsigned threads) : ThreadPool() {
    threads_.reserve(threads);
    while (threads_.size() < threads)
        threads_.push_back(progress::start_thread(name, [queue = queue_] { queue->serve(); }));
}

ThreadPool::~ThreadPool() {
    std::unique_lock lock(queue_->mutex);
    queue_->ending = true;
    queue_->changed.notify_all();
    lock.unlock();
    for (std::thread& thread : threads_) thread.join();
}

void ThreadPool::run(std::function<void()> task) {
    const std::lock_guard lock(queue_->mutex);
    queue_->tasks.push_back(std::move(task));
    ++queue_->unfinished;
    queue_->changed.notify_all();
}

std::size_t ThreadPool::backlog() const {
    const std::lock_guard lock(queue_->mutex);
    return queue_->unfinished;
}

bool ThreadPool::finish_within(std::chrono::milliseconds timeout) {
    std::unique_lock lock(queue_->mutex);
    return queue_->changed.wait_for(lock, timeout, [this] { return queue_->unfinished == 0; });
}

void ThreadPool::abandon() {
    for (std::thread& thread : std::exchange(threads_, {})) thread.detach();
}

}  // namespace ferry
