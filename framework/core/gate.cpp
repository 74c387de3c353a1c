#include "framework/core/gate.hpp"

#include <linux/membarrier.h>
#include <sys/single_threaded.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "progress/thread.hpp"

namespace ferry::core {
namespace {

long membarrier(int command) noexcept {
    return syscall(SYS_membarrier, command, 0, 0);
}

}  // namespace

Membarrier::Membarrier()
    : allowed_((std::max(membarrier(MEMBARRIER_CMD_QUERY), 0L) &
                MEMBARRIER_CMD_PRIVATE_EXPEDITED) != 0) {
    if (!allowed_ || membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED) == 0) return;
    const auto enrol = [] { return membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) == 0; };
    if (__libc_single_threaded != 0) {
        allowed_ = enrol();
    } else {
        registering_ = progress::start_thread("ferry-barrier", enrol);
    }
}

Membarrier::~Membarrier() {
    if (registering_.joinable()) registering_.join();
}

// Waiting lets the present claim go ahead, and keeps the next one off. So neither side can starve
// the other by calling often.
bool Gate::enter_slowly() noexcept {
    if (shared_) {
        mutex_.lock();
        return true;
    }
    if (application_.load(std::memory_order_relaxed) == Application::inside) return false;
    do {
        claimed_.wait(1, std::memory_order_relaxed);
    } while (!announce());
    return true;
}

// After the barrier, either the application's entry is visible here, or it will see the claim.
bool Gate::try_claim() noexcept {
    if (shared_) return mutex_.try_lock();
    if (application_.load(std::memory_order_relaxed) == Application::waiting) return false;
    claimed_.store(1, std::memory_order_relaxed);
    if (membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED) == 0 &&
        application_.load(std::memory_order_acquire) != Application::inside) {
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
