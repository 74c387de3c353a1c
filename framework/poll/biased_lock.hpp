// The data path's lock, which either the application or the progress thread holds.
//
// The application takes it millions of times a second and the progress thread rarely, so it is
// biased. The application enters with a plain store, and the progress thread orders that store
// against its own with membarrier(2). A thread-safe context has several application threads, so its
// lock is a plain mutex instead.
#pragma once

#include <atomic>
#include <mutex>

namespace ferry::poll {

/// False if the kernel refuses, and locks must then be plain mutexes. In a process that has several
/// threads, the first call sleeps for about 10 ms.
bool register_for_membarrier() noexcept;

class BiasedLock {
public:
    explicit BiasedLock(bool is_thread_safe) : is_thread_safe_(is_thread_safe) {}

    /// Holds the lock for the application. It may nest within a callback.
    class OwnerGuard {
    public:
        [[gnu::always_inline]] explicit OwnerGuard(BiasedLock& lock) noexcept
            : lock_(lock), outermost_(lock.enter()) {}
        OwnerGuard(const OwnerGuard&) = delete;
        OwnerGuard& operator=(const OwnerGuard&) = delete;
        [[gnu::always_inline]] ~OwnerGuard() {
            if (outermost_) lock_.leave();
        }

    private:
        BiasedLock& lock_;
        bool outermost_;
    };

    // For the progress thread, which never waits, through std::unique_lock.
    bool try_lock() noexcept;
    void unlock() noexcept;

    /// Runs the user's code. The mutex is not held across it, since it may take locks of its own.
    template <typename Callback>
    void run_callback(Callback callback) noexcept {
        if (is_thread_safe_) [[unlikely]]
            return call_unlocked(callback);
        callback();
    }

    /// The inline fast path of OwnerGuard. On success call exit_fast(); on failure use a guard.
    [[gnu::always_inline]] bool try_enter() noexcept {
        return application_.load(std::memory_order_relaxed) == Application::outside && announce();
    }
    void exit_fast() noexcept {
        // Pairs with try_lock().
        application_.store(Application::outside, std::memory_order_release);
    }

    [[nodiscard]] bool is_thread_safe() const noexcept { return is_thread_safe_; }

private:
    enum class Application { outside, inside, waiting };

    template <typename Callback>
    [[gnu::noinline]] void call_unlocked(Callback callback) noexcept {
        mutex_.unlock();
        callback();
        mutex_.lock();
    }

    [[gnu::always_inline]] bool enter() noexcept { return try_enter() || enter_slowly(); }
    [[gnu::always_inline]] bool announce() noexcept {
        application_.store(Application::inside, std::memory_order_relaxed);
        std::atomic_signal_fence(std::memory_order_seq_cst);  // Pairs with membarrier.
        // The acquire pairs with unlock(), and the release below with try_lock().
        if (async_holds_.load(std::memory_order_acquire) == 0) [[likely]]
            return true;
        application_.store(Application::waiting, std::memory_order_release);
        return false;
    }
    void leave() noexcept {
        if (is_thread_safe_) [[unlikely]]
            return mutex_.unlock();
        exit_fast();
    }
    /// False if the application is inside already.
    [[gnu::noinline]] bool enter_slowly() noexcept;

    const bool is_thread_safe_;
    // In a thread-safe context it stays at `waiting`, so that the fast path always fails.
    std::atomic<Application> application_{is_thread_safe_ ? Application::waiting
                                                          : Application::outside};
    std::atomic<int> async_holds_{0};  // As wide as a futex.
    std::mutex mutex_;
};

}  // namespace ferry::poll
