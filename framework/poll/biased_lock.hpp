// Decides who holds the data path: the application, or the progress thread standing in for it.
//
// The application passes millions of times a second and the progress thread rarely, so the cost is
// all on the rare side. The application announces itself with a plain store; the progress thread
// orders that store against its own claim with membarrier. A shared gate is a mutex instead.
#pragma once

#include <atomic>
#include <mutex>
#include <thread>

namespace ferry::poll {

/// False if the kernel refuses, and gates must then be shared. In a process that has several
/// threads, the first call sleeps for some 10 ms.
bool register_for_membarrier() noexcept;

class BiasedLock {
public:
    explicit BiasedLock(bool shared) : shared_(shared) {}

    /// The application's hold. It nests within a callback.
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

    /// The progress thread's try for a hold. It never waits.
    class AsyncGuard {
    public:
        explicit AsyncGuard(BiasedLock& lock) noexcept
            : lock_(lock), held_(lock.try_lock_async()) {}
        AsyncGuard(const AsyncGuard&) = delete;
        AsyncGuard& operator=(const AsyncGuard&) = delete;
        ~AsyncGuard() {
            if (held_) lock_.unlock_async();
        }

        explicit operator bool() const noexcept { return held_; }

    private:
        BiasedLock& lock_;
        bool held_;
    };

    /// Runs the user's code. No lock is held across it, since it may take locks of its own.
    template <typename Callback>
    void call_out(Callback callback) noexcept {
        if (shared_) [[unlikely]]
            return call_unlocked(callback);
        callback();
    }

    /// An Entry that makes no call, or else fails.
    [[gnu::always_inline]] bool try_enter() noexcept {
        return application_.load(std::memory_order_relaxed) == Application::outside && announce();
    }
    void exit_fast() noexcept {
        // Pairs with try_lock_async().
        application_.store(Application::outside, std::memory_order_release);
    }

    [[nodiscard]] bool is_shared() const noexcept { return shared_; }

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
        // Acquire pairs with release(), and release with try_lock_async().
        if (async_holds_.load(std::memory_order_acquire) == 0) [[likely]]
            return true;
        application_.store(Application::waiting, std::memory_order_release);
        return false;
    }
    void leave() noexcept {
        if (shared_) [[unlikely]]
            return mutex_.unlock();
        exit_fast();
    }
    /// False if the application is inside already.
    [[gnu::noinline]] bool enter_slowly() noexcept;
    bool try_lock_async() noexcept;
    void unlock_async() noexcept;

    const bool shared_;
    // A shared gate is always waited for.
    std::atomic<Application> application_{shared_ ? Application::waiting : Application::outside};
    std::atomic<int> async_holds_{0};  // As wide as a futex.
    std::mutex mutex_;
};

}  // namespace ferry::poll
