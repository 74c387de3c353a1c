#include "framework/poll/biased_lock.hpp"

#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace ferry::poll {
namespace {

long membarrier(int command) noexcept {
    return syscall(SYS_membarrier, command, 0, 0);
}

}  // namespace

bool register_for_membarrier() noexcept {
    return membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) == 0 &&
           membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED) == 0;
}

// The `waiting` state lets the progress thread finish its present hold, and refuses it the next. So
// neither side can starve the other.
bool BiasedLock::enter_slowly() noexcept {
    if (is_thread_safe_) {
        mutex_.lock();
        return true;
    }
    if (application_.load(std::memory_order_relaxed) == Application::inside) return false;
    do {
        async_holds_.wait(1, std::memory_order_relaxed);
    } while (!announce());
    return true;
}

// After the barrier, either the application's entry is visible here, or it will see `async_holds_`.
bool BiasedLock::try_lock() noexcept {
    if (is_thread_safe_) return mutex_.try_lock();
    if (application_.load(std::memory_order_relaxed) == Application::waiting) return false;
    async_holds_.store(1, std::memory_order_relaxed);
    if (membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED) == 0 &&
        application_.load(std::memory_order_acquire) != Application::inside) {
        return true;
    }
    unlock();
    return false;
}

void BiasedLock::unlock() noexcept {
    if (is_thread_safe_) return mutex_.unlock();
    async_holds_.store(0);  // Sequentially consistent, as notify_one needs. It pairs with enter().
    async_holds_.notify_one();
}

}  // namespace ferry::poll
