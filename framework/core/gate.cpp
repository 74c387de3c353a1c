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

void Gate::take_back() noexcept {
    std::uint32_t flags = flags_.load(std::memory_order_acquire);
    while ((flags & claimed) != 0) {
        flags_.wait(flags, std::memory_order_relaxed);
        flags = flags_.load(std::memory_order_acquire);
    }
    if ((flags & dormant) == 0) return;
    flags_.fetch_and(~dormant, std::memory_order_relaxed);
    wake_thread_.ring();
}

// After the barrier, either the application's store to inside_ is visible here, or its next load of
// flags_ sees the claim.
bool Gate::try_claim() noexcept {
    if (shared_) return mutex_.try_lock();
    if (inside_.load(std::memory_order_relaxed)) return false;
    flags_.fetch_or(claimed, std::memory_order_relaxed);
    if (membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED) && !inside_.load(std::memory_order_acquire)) {
        return true;
    }
    release();
    return false;
}

void Gate::release() noexcept {
    if (shared_) return mutex_.unlock();
    flags_.fetch_and(~claimed, std::memory_order_release);
    flags_.notify_one();
}

}  // namespace ferry::core
