// Decides which endpoints are polled. Those in recent use are "hot", and are polled directly. The
// rest are armed and left to an epoll set, so that idle peers cost nothing. On the data path.
#pragma once

#include <atomic>
#include <vector>

#include "framework/base/event_fds.hpp"
#include "framework/base/name.hpp"

namespace ferry::poll {

/// An endpoint, or one of its lanes.
class Polled : public Interface {
public:
    /// The poller's notes on it.
    struct Slot {
        enum class State : std::uint8_t {
            cold,  ///< Armed, and left to the epoll set.
            hot,
            fast_polled,  ///< Hot, and so quiet that its lookout may stand for a poll.
            holding,  ///< Armed, yet on the hot list, since its messages wait for the application.
        };

        State state = State::cold;
        std::uint32_t idle_ticks = 0;
        bool needs_housekeeping = false;
        bool active = false;  ///< In its last poll.
        std::uint8_t hot_ticks = 0;
        int descriptor = -1;  ///< What the epoll set holds for it.
        std::uint32_t events = 0;
    };

    // As in Channel and Session.
    virtual bool poll() = 0;
    virtual void flush(bool by_timer) noexcept = 0;
    [[nodiscard]] virtual std::optional<Channel::PollWords> poll_words() const noexcept {
        return std::nullopt;
    }
    virtual WaitFor arm() noexcept = 0;
    virtual void on_readable() noexcept = 0;
    virtual bool housekeeping() = 0;
    [[nodiscard]] virtual bool has_session() const noexcept = 0;
    /// Then each poll costs a system call.
    [[nodiscard]] virtual bool polls_a_socket() const noexcept = 0;
    [[nodiscard]] virtual bool has_messages() const noexcept = 0;
    [[nodiscard]] virtual int descriptor() const noexcept = 0;

    Slot slot;
};

class Poller {
public:
    /// The longest that a batch is left waiting. Each tick takes some microseconds from the core.
    static constexpr std::chrono::milliseconds tick_length{1};

    /// `news` shares the epoll set, so that one descriptor tells of all that can happen.
    explicit Poller(const EventFd& events);

    /// Before each new one is used, so that heat() never allocates.
    void make_room();
    /// One that is hot already has roused the progress thread.
    void heat(Polled& polled) noexcept {
        const Polled::Slot& slot = polled.slot;
        if (slot.state != Polled::Slot::State::hot || slot.idle_ticks != 0) [[unlikely]]
            reheat(polled);
    }
    /// Before its descriptor closes.
    void unwatch(Polled& polled) noexcept;
    void mark_batch() noexcept { batch_waiting_.store(true, std::memory_order_relaxed); }
    /// All is armed, and the progress thread stops ticking. The next use of an endpoint lights the
    /// fuse.
    void fall_asleep() noexcept { asleep_ = true; }
    void stay_awake() noexcept { asleep_ = false; }

    /// Whether it is worth a system call to look for cold endpoints that have stirred.
    [[nodiscard]] bool should_collect() const noexcept;
    /// Heats them. True if there is news.
    [[gnu::noinline]] bool collect() noexcept;
    /// Polls the hot endpoints. True if anything moved.
    bool poll();
    [[gnu::noinline]] void flush(bool by_timer) noexcept;

    /// After a turn in which nothing happened. An application may poll between any two steps of
    /// its work, so in a lull a glance at a few words stands for most polls.
    void settle() noexcept {
        if (idle_polls_ >= idle_polls_before_fast_polling) gather_poll_words();
    }
    /// True if a poll would find nothing.
    bool fast_poll() noexcept {
        if (fast_polls_left_ == 0) return false;
        for (std::uint64_t* word : std::span(poll_words_).first(poll_words_count_)) {
            if (std::atomic_ref(*word).load(std::memory_order_relaxed) != 0) return false;
        }
        --fast_polls_left_;
        ++idle_polls_;
        return true;
    }

    /// Cools the endpoints that have been idle for a while.
    void tick();
    /// Arms them all. False if one has work to do first.
    bool arm();
    /// Once a second, for the endpoints that have been used.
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
    // A message that is seen by a glance is delivered later, so a short gap is no lull.
    static constexpr unsigned idle_polls_before_fast_polling = 8;

    [[gnu::noinline]] void gather_poll_words() noexcept;
    [[gnu::noinline]] void reheat(Polled& polled) noexcept;
    bool arm(Polled& polled);
    void watch(Polled& polled, std::uint32_t events);
    template <typename Predicate>
    bool cool_if(Predicate wanted);
    [[gnu::noinline]] void limit_hot_streams();

    void rouse() noexcept {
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
    unsigned fast_polls_left_ = 0;  // None, once anything has happened to a seat.
    std::size_t poll_words_count_ = 0;
    std::array<std::uint64_t*, 32> poll_words_{};
    unsigned eager_ticks_ = 0;  // For so many more ticks, every poll collects.
    Time next_housekeeping_{};
    std::atomic<bool> batch_waiting_{false};  // A hint for the progress thread; orders nothing.
};

}  // namespace ferry::poll
