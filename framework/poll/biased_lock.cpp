#include "framework/poll/biased_lock.hpp"

#include <linux/membarrier.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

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
    if (is_owner()) {
        if (application_.load(std::memory_order_relaxed) == Application::inside) return false;
        while (claim_.load(std::memory_order_relaxed) != Claim::revoked) {
            claim_.wait(Claim::progress_thread, std::memory_order_relaxed);
            if (announce()) return true;
        }
    }
    mutex_.lock();
    if (is_biased_) revoke_bias();
    return true;
}

// The owner runs none of the user's code while it is inside, so it leaves without being asked.
void BiasedLock::revoke_bias() noexcept {
    claim_.store(Claim::revoked, std::memory_order_relaxed);
    while (membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED) != 0 && errno == ENOMEM) sched_yield();
    while (application_.load(std::memory_order_acquire) == Application::inside) sched_yield();
    is_biased_ = false;
}

// After the barrier, either the application's entry is visible here, or it will see the claim.
bool BiasedLock::try_lock() noexcept {
    if (!mutex_.try_lock()) return false;
    if (!is_biased_) return true;
    if (application_.load(std::memory_order_relaxed) != Application::waiting) {
        claim_.store(Claim::progress_thread, std::memory_order_relaxed);
        if (membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED) == 0 &&
            application_.load(std::memory_order_acquire) != Application::inside) {
            return true;
        }
    }
    unlock();
    return false;
}

void BiasedLock::unlock() noexcept {
    if (is_biased_) {
        claim_.store(Claim::none);  // Sequentially consistent, as notify_one needs. It pairs with
                                    // announce().
        claim_.notify_one();
    }
    mutex_.unlock();
}

}  // namespace ferry::poll
