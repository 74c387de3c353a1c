// The worker's lock, which either the application or the progress thread holds.
//
// The application takes it millions of times a second and the progress thread rarely, so it is
// biased. The application enters with a plain store, and the progress thread orders that store
// against its own with membarrier(2). In a thread-safe context the bias is towards the thread that
// opened it. The first other thread to enter revokes it for good, and leaves a plain mutex.
#pragma once

#include <atomic>
#include <mutex>

namespace ferry::poll {

/// False if the kernel refuses, and locks must then be plain mutexes. In a process that has several
/// threads, the first call sleeps for about 10 ms.
bool register_for_membarrier() noexcept;

class BiasedLock {
public:
    enum class Mode {
        serialized,  ///< One application thread at a time enters, whichever it is.
        thread_safe,
        unbiased,  ///< Thread-safe, and a plain mutex from the start.
    };

    explicit BiasedLock(Mode mode) noexcept
        : owner_(mode == Mode::serialized ? nullptr : this_thread()),
          is_biased_(mode != Mode::unbiased) {}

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

    /// Runs the user's code. Other threads may enter meanwhile, since it may wait for their locks.
    template <typename Callback>
    void run_callback(Callback callback) noexcept {
        if (is_thread_safe()) [[unlikely]]
            return call_unlocked(callback);
        callback();
    }

    /// The inline fast path of OwnerGuard. On success call exit_fast(); on failure use a guard.
    [[gnu::always_inline]] bool try_enter() noexcept {
        return is_owner() && application_.load(std::memory_order_relaxed) == Application::outside &&
               announce();
    }
    void exit_fast() noexcept {
        // Pairs with try_lock().
        application_.store(Application::outside, std::memory_order_release);
    }

    [[nodiscard]] bool is_thread_safe() const noexcept { return owner_ != nullptr; }

private:
    enum class Application { outside, inside, waiting };
    enum class Claim : int { none, progress_thread, revoked };  // As wide as a futex.

    static const void* this_thread() noexcept { return __builtin_thread_pointer(); }
    [[nodiscard]] bool is_owner() const noexcept {
        return owner_ == nullptr || owner_ == this_thread();
    }

    template <typename Callback>
    [[gnu::noinline]] void call_unlocked(Callback callback) noexcept {
        leave();
        callback();
        enter();
    }

    [[gnu::always_inline]] bool enter() noexcept { return try_enter() || enter_slowly(); }
    [[gnu::always_inline]] bool announce() noexcept {
        application_.store(Application::inside, std::memory_order_relaxed);
        std::atomic_signal_fence(std::memory_order_seq_cst);  // Pairs with membarrier.
        // The acquire pairs with unlock(), and the release below with try_lock().
        if (claim_.load(std::memory_order_acquire) == Claim::none) [[likely]]
            return true;
        application_.store(Application::waiting, std::memory_order_release);
        return false;
    }
    void leave() noexcept {
        if (!is_biased_) [[unlikely]]
            return mutex_.unlock();
        exit_fast();
    }
    /// False if the application is inside already.
    [[gnu::noinline]] bool enter_slowly() noexcept;

    void revoke_bias() noexcept;

    const void* const owner_;  // Null if any thread may use the bias.
    bool is_biased_;           // The lock itself protects it.
    // Without the bias it stays at `waiting`, so that the fast path always fails.
    std::atomic<Application> application_{is_biased_ ? Application::outside : Application::waiting};
    std::atomic<Claim> claim_{is_biased_ ? Claim::none : Claim::revoked};
    // Held by every thread that does not enter by the bias.
    std::mutex mutex_;
};

}  // namespace ferry::poll
