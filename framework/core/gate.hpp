// Decides who holds the data path: the application, or the progress thread standing in for it.
//
// The application passes millions of times a second and the progress thread rarely, so the cost is
// all on the rare side. The application announces itself with a plain store; the progress thread
// orders that store against its own claim with membarrier. A shared gate is a mutex instead.
#pragma once

#include <atomic>
#include <mutex>
#include <thread>

namespace ferry::core {

/// False if the kernel refuses, and gates must then be shared. In a process that has several
/// threads, the first call sleeps for some 10 ms.
bool register_for_membarrier() noexcept;

class Gate {
public:
    explicit Gate(bool shared) : shared_(shared) {}

    /// The application's hold. It nests within a callback.
    class Entry {
    public:
        [[gnu::always_inline]] explicit Entry(Gate& gate) noexcept
            : gate_(gate), outermost_(gate.enter()) {}
        Entry(const Entry&) = delete;
        Entry& operator=(const Entry&) = delete;
        [[gnu::always_inline]] ~Entry() {
            if (outermost_) gate_.leave();
        }

    private:
        Gate& gate_;
        bool outermost_;
    };

    /// The progress thread's try for a hold. It never waits.
    class Claim {
    public:
        explicit Claim(Gate& gate) noexcept : gate_(gate), held_(gate.try_claim()) {}
        Claim(const Claim&) = delete;
        Claim& operator=(const Claim&) = delete;
        ~Claim() {
            if (held_) gate_.release();
        }

        explicit operator bool() const noexcept { return held_; }

    private:
        Gate& gate_;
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
    [[gnu::always_inline]] bool try_pass() noexcept {
        return application_.load(std::memory_order_relaxed) == Application::outside && announce();
    }
    void end_pass() noexcept {
        // Pairs with try_claim().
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

    [[gnu::always_inline]] bool enter() noexcept { return try_pass() || enter_slowly(); }
    [[gnu::always_inline]] bool announce() noexcept {
        application_.store(Application::inside, std::memory_order_relaxed);
        std::atomic_signal_fence(std::memory_order_seq_cst);  // Pairs with membarrier.
        // Acquire pairs with release(), and release with try_claim().
        if (claimed_.load(std::memory_order_acquire) == 0) [[likely]]
            return true;
        application_.store(Application::waiting, std::memory_order_release);
        return false;
    }
    void leave() noexcept {
        if (shared_) [[unlikely]]
            return mutex_.unlock();
        end_pass();
    }
    /// False if the application is inside already.
    [[gnu::noinline]] bool enter_slowly() noexcept;
    bool try_claim() noexcept;
    void release() noexcept;

    const bool shared_;
    // A shared gate is always waited for.
    std::atomic<Application> application_{shared_ ? Application::waiting : Application::outside};
    std::atomic<int> claimed_{0};  // As wide as a futex.
    std::mutex mutex_;
};

}  // namespace ferry::core
