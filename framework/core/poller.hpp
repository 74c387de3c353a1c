// Decides which endpoints are polled. Those in recent use are "hot", and are polled directly. The
// rest are armed and left to an epoll set, so that idle peers cost nothing. On the data path.
#pragma once

#include <atomic>
#include <vector>

#include "framework/core/events.hpp"
#include "framework/wireup/name.hpp"

namespace ferry::core {

/// An endpoint, or one of its lanes.
class Polled : public Interface {
public:
    /// The poller's notes on it.
    struct Seat {
        enum class State : std::uint8_t {
            cold,  ///< Armed, and left to the epoll set.
            hot,
            glanced_at,  ///< Hot, and so quiet that its lookout may stand for a poll.
            holding,  ///< Armed, yet on the hot list, since its messages wait for the application.
        };

        State state = State::cold;
        std::uint32_t idle_ticks = 0;
        bool audited = false;
        bool active = false;  ///< In its last poll.
        std::uint8_t hot_ticks = 0;
        int descriptor = -1;  ///< What the epoll set holds for it.
        std::uint32_t events = 0;
    };

    // As in Channel and Session.
    virtual bool poll() = 0;
    virtual void flush(bool stranded) noexcept = 0;
    [[nodiscard]] virtual std::optional<Channel::Lookout> lookout() const noexcept {
        return std::nullopt;
    }
    virtual Awaits arm() noexcept = 0;
    virtual void notice() noexcept = 0;
    virtual bool audit() = 0;
    [[nodiscard]] virtual bool has_session() const noexcept = 0;
    /// Then each poll costs a system call.
    [[nodiscard]] virtual bool polls_a_socket() const noexcept = 0;
    [[nodiscard]] virtual bool has_messages() const noexcept = 0;
    [[nodiscard]] virtual int descriptor() const noexcept = 0;

    Seat seat;
};

class Poller {
public:
    /// The longest that a batch is left waiting. Each tick takes some microseconds from the core.
    static constexpr std::chrono::milliseconds tick_length{1};

    /// `news` shares the epoll set, so that one descriptor tells of all that can happen.
    explicit Poller(const Bell& news);

    /// Before each new one is used, so that heat() never allocates.
    void make_room();
    /// One that is hot already has roused the progress thread.
    void heat(Polled& polled) noexcept {
        const Polled::Seat& seat = polled.seat;
        if (seat.state != Polled::Seat::State::hot || seat.idle_ticks != 0) [[unlikely]]
            reheat(polled);
    }
    /// Before its descriptor closes.
    void unwatch(Polled& polled) noexcept;
    void note_batch() noexcept { batch_waiting_.store(true, std::memory_order_relaxed); }
    /// All is armed, and the progress thread stops ticking. The next use of an endpoint lights the
    /// fuse.
    void go_dormant() noexcept { dormant_ = true; }
    void stay_awake() noexcept { dormant_ = false; }

    /// Whether it is worth a system call to look for cold endpoints that have stirred.
    [[nodiscard]] bool should_collect() const noexcept;
    /// Heats them. True if there is news.
    [[gnu::noinline]] bool collect() noexcept;
    /// Polls the hot endpoints. True if anything moved.
    bool poll();
    [[gnu::noinline]] void flush(bool stranded) noexcept;

    /// After a turn in which nothing happened. An application may poll between any two steps of
    /// its work, so in a lull a glance at a few words stands for most polls.
    void settle() noexcept {
        if (idle_polls_ >= idle_polls_before_glancing) gather_lookouts();
    }
    /// True if a poll would find nothing.
    bool glance() noexcept {
        if (glances_left_ == 0) return false;
        for (std::uint64_t* word : std::span(lookouts_).first(lookout_count_)) {
            if (std::atomic_ref(*word).load(std::memory_order_relaxed) != 0) return false;
        }
        --glances_left_;
        ++idle_polls_;
        return true;
    }

    /// Cools the endpoints that have been idle for a while.
    void tick();
    /// Arms them all. False if one has work to do first.
    bool arm();
    /// Once a second, for the endpoints that have been used.
    void audit(wireup::Time now);
    [[nodiscard]] wireup::Time next_audit() const noexcept {
        return audited_.empty() ? wireup::never : next_audit_;
    }
    [[nodiscard]] bool has_messages() const noexcept;

    // Any thread.
    [[nodiscard]] bool has_batch() const noexcept {
        return batch_waiting_.load(std::memory_order_relaxed);
    }
    [[nodiscard]] const Fuse& fuse() const noexcept { return fuse_; }
    [[nodiscard]] int descriptor() const noexcept { return epoll_.descriptor(); }

private:
    // A message that is seen by a glance is delivered later, so a short gap is no lull.
    static constexpr unsigned idle_polls_before_glancing = 8;

    [[gnu::noinline]] void gather_lookouts() noexcept;
    [[gnu::noinline]] void reheat(Polled& polled) noexcept;
    bool arm(Polled& polled);
    void watch(Polled& polled, std::uint32_t events);
    template <typename Predicate>
    bool cool_if(Predicate wanted);
    [[gnu::noinline]] void limit_hot_streams();

    void rouse() noexcept {
        if (!dormant_) [[likely]]
            return;
        dormant_ = false;
        fuse_.light(tick_length);
    }

    Epoll epoll_;
    Fuse fuse_;
    bool dormant_ = false;
    std::size_t seats_ = 0;
    std::vector<Polled*> hot_;
    std::vector<Polled*> audited_;
    unsigned idle_polls_ = 0;
    unsigned glances_left_ = 0;  // None, once anything has happened to a seat.
    std::size_t lookout_count_ = 0;
    std::array<std::uint64_t*, 32> lookouts_{};
    unsigned eager_ticks_ = 0;  // For so many more ticks, every poll collects.
    wireup::Time next_audit_{};
    std::atomic<bool> batch_waiting_{false};  // A hint for the progress thread; orders nothing.
};

}  // namespace ferry::core
