// The timer by which the data path has the progress thread check whether the application is still
// polling. It runs only while something would be held up if the application stopped polling.
#pragma once

#include <atomic>

#include "framework/base/event_fds.hpp"

namespace ferry::poll {

/// The atomics order nothing. A request can miss a thread that is just slowing down, so a fast tick
/// is always followed by at least one more.
class AsyncTimer {
public:
    enum class Pace : std::uint8_t { stopped, slow, fast };

    /// The longest that a batch is left waiting. Each tick takes some microseconds from the core.
    static constexpr std::chrono::milliseconds fast_tick{1};
    /// Only the progress thread can tell that a stream's peer wants something of an application
    /// that has stopped polling. A longer tick would delay that peer's first request more.
    static constexpr std::chrono::milliseconds slow_tick{8};
    /// With no region, a peer can only want its messages read, or its goodbye acknowledged.
    static constexpr std::chrono::milliseconds slow_tick_without_regions{100};

    // For the holder of the worker's lock.
    /// There is work that must go on promptly if the application stops polling.
    void request() noexcept {
        const bool is_new = !is_requested();
        is_requested_.store(true, std::memory_order_relaxed);
        if (pace() != Pace::fast) [[unlikely]] {
            start(Pace::fast, fast_tick);
        } else if (is_new) {
            is_renewed_.store(true, std::memory_order_relaxed);
        }
    }
    void withdraw() noexcept { is_requested_.store(false, std::memory_order_relaxed); }
    /// A session is in use, which needs the slow ticks.
    void keep_running() noexcept {
        if (pace() == Pace::stopped) start(Pace::slow, session_tick());
    }
    void set_has_regions(bool has) noexcept { has_regions_.store(has, std::memory_order_relaxed); }

    // For the progress thread, which times its own ticks once the descriptor has woken it.
    [[nodiscard]] bool is_requested() const noexcept {
        return is_requested_.load(std::memory_order_relaxed);
    }
    /// Whether requests have come and gone since the last call. Keeping the fast pace for those is
    /// cheaper than having the application restart it.
    bool test_and_clear_renewed() noexcept {
        return is_renewed_.exchange(false, std::memory_order_relaxed);
    }
    [[nodiscard]] std::chrono::milliseconds session_tick() const noexcept {
        return has_regions_.load(std::memory_order_relaxed) ? slow_tick : slow_tick_without_regions;
    }
    [[nodiscard]] Pace pace() const noexcept { return pace_.load(std::memory_order_relaxed); }
    void set_pace(Pace pace) noexcept { pace_.store(pace, std::memory_order_relaxed); }
    [[nodiscard]] int descriptor() const noexcept { return timer_.descriptor(); }
    void clear() const noexcept { timer_.clear(); }

private:
    [[gnu::noinline]] void start(Pace pace, std::chrono::milliseconds delay) noexcept {
        set_pace(pace);
        timer_.start(delay);
    }

    std::atomic<bool> is_requested_{false};
    std::atomic<bool> is_renewed_{false};
    std::atomic<bool> has_regions_{false};
    std::atomic<Pace> pace_{Pace::stopped};
    TimerFd timer_;
};

}  // namespace ferry::poll
