// What a completion queue, a counter and an event queue share: making progress on the endpoints
// that are bound to it, and sleeping until something happens. Any thread, without the domain's
// lock.
#pragma once

#include <mutex>
#include <shared_mutex>

#include "fid.hpp"

namespace ferry::libfabric {

class WaitObject {
public:
    /// `is_threaded` may turn true later, at a time when only one thread has used the object.
    WaitObject(fi_wait_obj kind, const bool& is_threaded);

    void add(Context& context);
    void remove(Context& context) noexcept;

    void progress() noexcept {
        const std::shared_lock lock = share();
        for (ferry_context* context : contexts_) ferry_progress(context);
    }
    /// Wakes a sleeper, after a change to what it waits for. The lock of that state orders this.
    void notify() noexcept {
        if (is_armed_.load(std::memory_order_relaxed)) [[unlikely]]
            wake();
    }
    void wake() noexcept;

    /// Makes progress until `is_ready()` has once been true. Spins briefly, then sleeps. A negative
    /// timeout is for ever. False if time has run out.
    bool wait_until(const std::function<bool()>& is_ready, int timeout_ms) noexcept;
    /// True if the descriptor will become readable when there is work or a notification.
    bool arm() noexcept;
    /// FI_GETWAIT and FI_GETWAITOBJ.
    int control(int command, void* argument) const noexcept;

private:
    using Clock = std::chrono::steady_clock;

    std::shared_lock<std::shared_mutex> share() noexcept {
        if (!is_threaded_) return {};
        const std::lock_guard turn(turnstile_);
        return std::shared_lock(mutex_);
    }
    void watch(int descriptor);
    /// True if `is_ready()` has held.
    bool sleep(const std::function<bool()>& is_ready, Clock::time_point deadline) noexcept;

    const bool& is_threaded_;
    const bool has_descriptor_;  // For the caller's own use.
    std::shared_mutex mutex_;    // For the list.
    std::mutex turnstile_;       // Keeps threads that poll from starving one that changes the list.
    std::vector<ferry_context*> contexts_;
    Descriptor event_;
    Descriptor epoll_;  // Watches the event and the contexts.
    std::atomic<bool> is_armed_{false};
    std::mutex sleeper_;  // Held by the one thread that sleeps on the descriptor.
};

}  // namespace ferry::libfabric
