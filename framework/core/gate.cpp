#include "framework/core/gate.hpp"

#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace ferry::core {
namespace {

bool membarrier(int command) noexcept {
    return syscall(SYS_membarrier, command, 0, 0) == 0;
}

}  // namespace

bool Gate::can_be_asymmetric() noexcept {
    return membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);
}

void Gate::wait_for_release() noexcept {
    while (claimed_.load(std::memory_order_acquire) != 0)
        claimed_.wait(1, std::memory_order_relaxed);
}

// After the barrier, either the application's store to inside_ is visible here, or its next load of
// claimed_ sees the claim.
bool Gate::try_claim() noexcept {
    if (shared_) return mutex_.try_lock();
    if (inside_.load(std::memory_order_relaxed)) return false;
    claimed_.store(1, std::memory_order_relaxed);
    if (membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED) && !inside_.load(std::memory_order_acquire)) {
        return true;
    }
    release();
    return false;
}

void Gate::release() noexcept {
    if (shared_) return mutex_.unlock();
    claimed_.store(0);  // Sequentially consistent, as notify_one needs. It pairs with enter().
    claimed_.notify_one();
}

}  // namespace ferry::core
