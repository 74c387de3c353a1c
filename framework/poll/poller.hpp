// Decides which endpoints are polled. Those in recent use are "hot", and are polled directly. The
// rest are armed, so that idle peers cost nothing: a component's completion queue wakes them, or
// for a socket an epoll set does. Needs the worker's lock.
#pragma once

#include <vector>

#include "framework/base/clock.hpp"
#include "framework/poll/async_timer.hpp"

namespace ferry::poll {

/// What the poller drives: an endpoint or a lane.
class Polled : public Interface {
public:
    /// The poller's own state for this object.
    struct Slot {
        enum class State : std::uint8_t {
            cold,  ///< Armed, and not polled.
            hot,
            armed_with_undelivered,  ///< Armed, yet on the hot list, since it has work for the
                                     ///< application.
        };

        // Each send clears these two with one store, which must not straddle cache lines.
        alignas(8) std::uint32_t idle_polls = 0;
        std::uint32_t idle_ticks = 0;
        State state = State::cold;
        bool needs_housekeeping = false;
        std::uint32_t busy_polls = 0;  ///< Since it was last armed.
        Epoll* epoll = nullptr;        ///< The set that holds `descriptor`, if any does.
        int descriptor = -1;
        std::uint32_t events = 0;
    };

    /// Sends and receives what it can without blocking. True if anything moved.
    virtual bool poll() = 0;
    /// Writes out batched sends.
    virtual void write_batch() noexcept = 0;
    /// Polling is about to stop, so new work must wake it or make descriptor() ready. Returns what
    /// to wait for, which is `nothing` if there is work to do first.
    virtual WaitFor arm() noexcept = 0;
    /// epoll has reported descriptor() as ready. A poll follows.
    virtual void on_readable() noexcept = 0;
    /// Called about once a second after use. False if no call is needed until the next use.
    virtual bool housekeeping() = 0;
    /// Whether it holds received messages that wait for handlers to be allowed to run.
    [[nodiscard]] virtual bool has_messages() const noexcept = 0;
    /// Whether the application should go on polling it, though it is armed.
    [[nodiscard]] virtual bool wants_polling() const noexcept = 0;
    /// What epoll should watch, or -1. Call Poller::epoll_remove() before closing it.
    [[nodiscard]] virtual int descriptor() const noexcept = 0;

    bool has_session = false;      ///< Only then does it need housekeeping().
    bool poll_is_syscall = false;  ///< Few such objects are kept hot while they are idle.
    Slot slot;
};

class Poller {
public:
    /// `events` is watched too, so that the poller reports everything that can happen.
    explicit Poller(const EventFd& events);

    void add(CompletionQueue& queue);
    /// Call once for each new Polled, so that activate() never allocates.
    void reserve_slot();
    /// Puts it on the hot list.
    void activate(Polled& polled) noexcept {
        polled.slot.idle_polls = polled.slot.idle_ticks = 0;
        is_quiet_ = false;
        if (polled.slot.state != Polled::Slot::State::hot) [[unlikely]]
            reactivate(polled);
    }
    /// Call when it has a new link.
    void on_linked(Polled& polled);
    /// Removes it from its epoll set, which must be done before its descriptor closes.
    void epoll_remove(Polled& polled) noexcept;
    void mark_batch() noexcept {
        batch_waiting_.store(true, std::memory_order_relaxed);
        timer_.request();
    }

    /// Activates those that notifications() reports. True if the connection manager has posted.
    [[gnu::noinline]] bool collect_notifications() noexcept;
    /// Has the next poll look at the idle sockets too.
    void check_sockets_next() noexcept { polls_until_sockets_ = 0; }
    /// Polls the completion queues and the hot endpoints. True if anything moved.
    bool poll();
    /// True if a poll would find nothing. An application may poll between any two steps of its
    /// work, so this replaces most polls while all is quiet.
    bool fast_poll() noexcept {
        if (!is_quiet_ || polls_until_sockets_ == 0) return false;
        polls_until_sockets_ -= has_sockets_ ? 1 : 0;
        for (const CompletionQueue* queue : queues_) {
            if (!queue->is_quiet()) [[unlikely]]
                return poll_queues();
        }
        return true;
    }
    /// The next poll must not be a fast one.
    void require_full_poll() noexcept { is_quiet_ = false; }
    /// The next pass has work that no link will report, and a thread may be asleep waiting for it.
    void on_new_work() noexcept {
        is_quiet_ = false;
        if (has_sleeper_) [[unlikely]]
            timer_.request();
    }
    [[gnu::noinline]] void write_batch() noexcept;

    /// Deactivates the sockets that have been idle for a while.
    void tick();
    /// Arms everything, for a thread that will sleep. False if there is work to do first.
    bool arm(bool wants_messages);
    /// Sets whether async_sockets() reports. An application that has come back turns that off,
    /// since waking the progress thread for the first reply would delay that reply.
    void enable_async_sockets(bool enabled) noexcept;
    /// Whether a link has been armed since the last call. A peer in shared memory may have sent in
    /// that instant without seeing it, so such a link must be checked once more, a tick later.
    bool test_and_clear_recheck() noexcept { return std::exchange(needs_recheck_, false); }
    /// Runs Polled::housekeeping() on those that have been used. False if it is not yet due.
    bool housekeeping(Time now);
    [[nodiscard]] Time next_housekeeping() const noexcept {
        return housekeeping_list_.empty() ? never : next_housekeeping_;
    }
    [[nodiscard]] bool has_messages() const noexcept;
    [[nodiscard]] bool wants_polling() const noexcept;

    // Any thread.
    [[nodiscard]] bool has_batch() const noexcept {
        return batch_waiting_.load(std::memory_order_relaxed);
    }
    [[nodiscard]] bool has_sessions() const noexcept {
        return has_sessions_.load(std::memory_order_relaxed);
    }
    [[nodiscard]] AsyncTimer& timer() noexcept { return timer_; }
    /// Readable when a cold link that is polled by system call has data, or room.
    [[nodiscard]] const Epoll& sockets() const noexcept { return sockets_; }
    /// The same for the progress thread, while that is enabled.
    [[nodiscard]] const Epoll& async_sockets() const noexcept { return async_sockets_; }
    /// Readable for all else. These descriptors are quiet while data flows between polling ranks.
    [[nodiscard]] const Epoll& notifications() const noexcept { return notifications_; }

private:
    [[gnu::noinline]] void reactivate(Polled& polled) noexcept;
    [[gnu::noinline]] void collect_sockets() noexcept;
    [[gnu::noinline]] bool poll_queues() noexcept;
    void on_moved(Polled& polled) noexcept;
    bool arm(Polled& polled);
    void epoll_add(Polled& polled, std::uint32_t events);
    template <typename Predicate>
    bool deactivate_if(Predicate wanted);
    [[gnu::noinline]] void deactivate_idle();

    bool is_quiet_ = false;  // Nothing is hot but sockets that have long been idle.
    bool has_sockets_ = false;
    bool socket_moved_last_ = false;
    bool has_sleeper_ = false;  // All was armed for messages, and nothing has polled since.
    bool needs_recheck_ = false;
    unsigned polls_until_sockets_ = 0;
    unsigned polls_between_sockets_ = 1;
    std::vector<CompletionQueue*> queues_;
    std::vector<Polled*> hot_;
    std::atomic<bool> batch_waiting_{false};  // These two are hints, and order nothing.
    std::atomic<bool> has_sessions_{false};
    AsyncTimer timer_;
    Epoll sockets_;
    Epoll async_sockets_;
    bool are_async_sockets_enabled_ = false;
    Epoll notifications_;
    std::size_t watched_sockets_ = 0;
    Time sockets_checked_{};
    std::size_t slots_ = 0;
    std::vector<Polled*> housekeeping_list_;
    Time next_housekeeping_{};
};

}  // namespace ferry::poll
