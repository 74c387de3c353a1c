// Decides which endpoints are polled. Those in recent use are "hot", and are polled directly. The
// rest are armed and left to an epoll set, so that idle peers cost nothing. On the data path.
#pragma once

#include <atomic>
#include <vector>

#include "framework/base/event_fds.hpp"
#include "framework/base/name.hpp"

namespace ferry::poll {

/// What the poller drives: an endpoint, a lane or a component's completion queue.
class Polled : public Interface {
public:
    /// The poller's own state for this object.
    struct Slot {
        enum class State : std::uint8_t {
            cold,  ///< Armed, and left to the epoll set.
            hot,
            holding,  ///< Armed, yet on the hot list, since it has work for the application.
        };

        State state = State::cold;
        std::uint32_t idle_ticks = 0;
        bool needs_housekeeping = false;
        bool active = false;  ///< Its last poll moved something.
        std::uint8_t hot_ticks = 0;
        int descriptor = -1;  ///< What the epoll set holds for it.
        std::uint32_t events = 0;
    };

    /// Sends and receives what it can without blocking. True if anything moved.
    virtual bool poll() = 0;
    /// Writes out batched sends. `by_timer` means that the application did not poll in time.
    virtual void flush(bool /*by_timer*/) noexcept {}
    /// As in Channel.
    [[nodiscard]] virtual bool is_idle() const noexcept { return false; }
    /// Polling is about to stop, so new work must make descriptor() ready. Returns what to wait
    /// for, which is `nothing` if there is work to do first.
    virtual WaitFor arm() noexcept = 0;
    /// epoll has reported descriptor() as ready. A poll follows.
    virtual void on_readable() noexcept = 0;
    /// Called about once a second after use. False if no call is needed until the next use.
    virtual bool housekeeping() { return false; }
    /// Whether it holds received messages that wait for handlers to be allowed to run.
    [[nodiscard]] virtual bool has_messages() const noexcept { return false; }
    [[nodiscard]] virtual bool can_assist() const noexcept { return false; }
    /// What epoll should watch, or -1. Call Poller::unwatch() before closing it.
    [[nodiscard]] virtual int descriptor() const noexcept = 0;

    bool has_session = false;      ///< Only then does it need housekeeping().
    bool poll_is_syscall = false;  ///< Few such objects are kept hot while they are idle.
    Slot slot;
};

class Poller {
public:
    /// The longest that a batch is left waiting. Each tick takes some microseconds from the core.
    static constexpr std::chrono::milliseconds tick_length{1};

    /// `events` joins the epoll set, so that one descriptor reports everything that can happen.
    explicit Poller(const EventFd& events);

    /// Call once for each new Polled, so that activate() never allocates.
    void reserve_slot();
    /// Puts it on the hot list, and restarts the progress thread's ticks if they have stopped.
    void activate(Polled& polled) noexcept {
        const Polled::Slot& slot = polled.slot;
        if (slot.state != Polled::Slot::State::hot || slot.idle_ticks != 0) [[unlikely]]
            reactivate(polled);
    }
    /// Removes it from the epoll set, which must be done before its descriptor closes.
    void unwatch(Polled& polled) noexcept;
    void mark_batch() noexcept { batch_waiting_.store(true, std::memory_order_relaxed); }
    /// The progress thread stops ticking, until the use of an endpoint starts wake_timer().
    void fall_asleep() noexcept { asleep_ = true; }
    void stay_awake() noexcept { asleep_ = false; }

    /// Whether it is worth a system call to look for cold endpoints that have become ready.
    [[nodiscard]] bool should_collect() const noexcept;
    /// Activates those endpoints. True if the connection manager has posted events.
    [[gnu::noinline]] bool collect() noexcept;
    /// Polls the hot endpoints. True if anything moved.
    bool poll();
    [[gnu::noinline]] void flush(bool by_timer) noexcept;

    /// Call after a progress pass that found nothing. An application may poll between any two steps
    /// of its work, so while it is idle, fast_poll() replaces most passes.
    void allow_fast_polls() noexcept;
    /// True if a poll would find nothing.
    bool fast_poll() noexcept {
        if (fast_polls_left_ == 0) return false;
        for (const Polled* polled : hot_) {
            if (!polled->is_idle()) return false;
        }
        --fast_polls_left_;
        ++idle_polls_;
        return true;
    }

    /// Cools the endpoints that have been idle for a while.
    void tick();
    /// Arms them all. False if one has work to do first.
    bool arm();
    /// Runs Polled::housekeeping(), at most once a second, on the endpoints that have been used.
    void housekeeping(Time now);
    [[nodiscard]] Time next_housekeeping() const noexcept {
        return housekeeping_list_.empty() ? never : next_housekeeping_;
    }
    [[nodiscard]] bool has_messages() const noexcept;

    // Any thread.
    [[nodiscard]] bool has_batch() const noexcept {
        return batch_waiting_.load(std::memory_order_relaxed);
    }
    [[nodiscard]] const TimerFd& wake_timer() const noexcept { return wake_timer_; }
    [[nodiscard]] int descriptor() const noexcept { return epoll_.descriptor(); }

private:
    [[gnu::noinline]] void reactivate(Polled& polled) noexcept;
    bool arm(Polled& polled);
    void watch(Polled& polled, std::uint32_t events);
    template <typename Predicate>
    bool cool_if(Predicate wanted);
    [[gnu::noinline]] void limit_hot_streams();

    void resume_ticks() noexcept {
        if (!asleep_) [[likely]]
            return;
        asleep_ = false;
        wake_timer_.start(tick_length);
    }

    Epoll epoll_;
    TimerFd wake_timer_;
    bool asleep_ = false;
    std::size_t slots_ = 0;
    std::vector<Polled*> hot_;
    std::vector<Polled*> housekeeping_list_;
    unsigned idle_polls_ = 0;
    unsigned fast_polls_left_ = 0;
    unsigned eager_ticks_ = 0;  // For so many more ticks, every poll collects.
    Time next_housekeeping_{};
    std::atomic<bool> batch_waiting_{false};  // A hint for the progress thread; orders nothing.
};

}  // namespace ferry::poll
