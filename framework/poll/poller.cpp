#include "framework/poll/poller.hpp"

#include <algorithm>
#include <bit>

namespace ferry::poll {
namespace {

using namespace std::chrono_literals;
using Slot = Polled::Slot;

// After so many empty polls, a link in memory is left to its completion queue, and a socket is read
// only now and then. That delays the next message a little, and makes the polls between cheaper.
constexpr std::uint32_t polls_until_idle = 64;
// A socket that has received and sent nothing back is idle after so few. More would find the next
// message sooner, and cost a program that polls as it computes a system call each.
constexpr std::uint32_t polls_after_receive = 2;
// An idle socket costs a system call at each poll. Beyond this many, one epoll_wait is cheaper.
constexpr std::size_t max_hot_sockets = 4;
constexpr std::uint32_t ticks_to_deactivate = 4;
// In an epoll set, each packet costs its sender a callback, so a socket that is this busy leaves.
constexpr std::uint32_t polls_that_make_busy = 8;
// How often idle sockets are looked at. The system call would delay messages in shared memory, so
// it is rarer while those are flowing.
constexpr Duration socket_interval = 1us;
constexpr Duration socket_interval_beside_memory = 3us;
// The polls between two looks are counted, not timed. More would take long to use up if the
// application began to compute between them.
constexpr Duration::rep max_polls_between_sockets = 64;
constexpr Duration::rep max_polls_beside_memory = 128;
constexpr std::chrono::seconds housekeeping_interval{1};

// The more links are hot, the more each pass costs, and the less likely it is that the next message
// is from this one.
bool is_long_idle(std::uint32_t idle_polls, std::size_t hot_links) noexcept {
    return idle_polls * hot_links * hot_links >= polls_until_idle;
}

using EpollEvents = std::array<epoll_event, 64>;

}  // namespace

Poller::Poller(const EventFd& events) {
    notifications_.add(events.descriptor(), EPOLLIN, this);
    async_sockets_.add(sockets_.descriptor(), 0, nullptr);
}

void Poller::add(CompletionQueue& queue) {
    queues_.push_back(&queue);
    if (queue.descriptor() >= 0) notifications_.add(queue.descriptor(), EPOLLIN, &queue);
}

void Poller::reserve_slot() {
    hot_.reserve(std::bit_ceil(++slots_));
    housekeeping_list_.reserve(std::bit_ceil(slots_));
}

void Poller::reactivate(Polled& polled) noexcept {
    Slot& slot = polled.slot;
    if (std::exchange(slot.state, Slot::State::hot) == Slot::State::cold) hot_.push_back(&polled);
    if (has_sleeper_)
        timer_.request();  // It may be a send to oneself, for which the sleeper waits.
    if (!polled.has_session) return;
    if (timer_.pace() == AsyncTimer::Pace::stopped) enable_async_sockets(false);
    timer_.keep_running();
    if (!std::exchange(slot.needs_housekeeping, true)) housekeeping_list_.push_back(&polled);
}

// A descriptor that is no data socket reports the peer's death, so it is watched even while hot.
void Poller::on_linked(Polled& polled) {
    has_sockets_ |= polled.poll_is_syscall;
    // The progress thread may just be stopping its timer, having seen no session.
    if (polled.has_session && !has_sessions_.exchange(true, std::memory_order_relaxed))
        timer_.request();
    if (!polled.poll_is_syscall) epoll_add(polled, EPOLLIN);
    if (polled.slot.state == Slot::State::hot)
        polled.slot.state = Slot::State::armed_with_undelivered;
    activate(polled);
}

void Poller::epoll_remove(Polled& polled) noexcept {
    Epoll* epoll = std::exchange(polled.slot.epoll, nullptr);
    if (epoll == &sockets_) --watched_sockets_;
    if (epoll != nullptr) epoll->remove(polled.slot.descriptor);
}

bool Poller::collect_notifications() noexcept {
    EpollEvents room;  // Not zeroed: only what is filled in is used.
    bool has_events = false;
    for (const epoll_event& event : notifications_.ready(room)) {
        if (event.data.ptr == this) {
            has_events = true;
        } else if (const auto queue = std::ranges::find(queues_, event.data.ptr);
                   queue != queues_.end()) {
            if (!(*queue)->on_readable()) notifications_.remove((*queue)->descriptor());
        } else {
            static_cast<Polled*>(event.data.ptr)->on_readable();
            activate(*static_cast<Polled*>(event.data.ptr));
        }
    }
    return has_events;
}

void Poller::collect_sockets() noexcept {
    polls_until_sockets_ = 1;
    if (!has_sockets_) return;
    const Time now = Clock::now();
    const Duration each = (now - sockets_checked_) / polls_between_sockets_ + 1ns;
    polls_until_sockets_ = polls_between_sockets_ = unsigned(
        socket_moved_last_
            ? std::clamp<Duration::rep>(socket_interval / each, 1, max_polls_between_sockets)
            : std::clamp<Duration::rep>(socket_interval_beside_memory / each, 1,
                                        max_polls_beside_memory));
    if (watched_sockets_ == 0) return;
    EpollEvents room;
    for (const epoll_event& event : sockets_.ready(room)) {
        static_cast<Polled*>(event.data.ptr)->on_readable();
        activate(*static_cast<Polled*>(event.data.ptr));
    }
}

// True if they have woken nothing.
bool Poller::poll_queues() noexcept {
    for (CompletionQueue* queue : queues_) queue->poll();
    return is_quiet_;
}

bool Poller::poll() {
    has_sleeper_ = false;
    const bool checks_sockets = polls_until_sockets_ == 0;
    if (checks_sockets) collect_sockets();
    polls_until_sockets_ -= has_sockets_ ? 1 : 0;
    bool moved = false;
    for (CompletionQueue* queue : queues_) moved |= queue->poll();
    is_quiet_ = true;
    bool has_idle = false;
    // NOLINTNEXTLINE(modernize-loop-convert): a handler's send may lengthen the list.
    for (std::size_t i = 0; i < hot_.size(); ++i) {
        Polled& polled = *hot_[i];
        Slot& slot = polled.slot;
        const bool is_idle_socket = polled.poll_is_syscall && slot.idle_polls >= polls_until_idle;
        if (is_idle_socket && !checks_sockets) continue;
        slot.idle_polls += is_idle_socket ? 0 : 1;
        if (polled.poll()) {
            moved = true;
            on_moved(polled);
        } else if (!is_idle_socket) {
            is_quiet_ = false;
            has_idle |= is_long_idle(slot.idle_polls, hot_.size()) && !polled.poll_is_syscall;
        }
    }
    if (checks_sockets && has_sockets_) sockets_checked_ = Clock::now();
    if (has_batch()) write_batch();
    if (has_idle || hot_.size() > max_hot_sockets) deactivate_idle();
    return moved;
}

void Poller::on_moved(Polled& polled) noexcept {
    Slot& slot = polled.slot;
    const bool has_sent = slot.idle_polls == 0;  // A send in that poll has reset the count.
    socket_moved_last_ = polled.poll_is_syscall;
    activate(polled);
    if (!polled.poll_is_syscall) return;
    // With no reply to wait for, the next polls may well be between steps of the work.
    if (!has_sent && hot_.size() <= max_hot_sockets)
        slot.idle_polls = polls_until_idle - polls_after_receive;
    if (++slot.busy_polls == polls_that_make_busy) epoll_remove(polled);
}

void Poller::write_batch() noexcept {
    batch_waiting_.store(false, std::memory_order_relaxed);
    for (Polled* polled : hot_) polled->write_batch();
}

void Poller::deactivate_idle() {
    const std::size_t links = hot_.size();
    const auto sockets = std::size_t(std::ranges::count(hot_, true, &Polled::poll_is_syscall));
    deactivate_if([&](const Polled& polled) {
        if (polled.poll_is_syscall) return sockets > max_hot_sockets && polled.slot.idle_polls > 0;
        return is_long_idle(polled.slot.idle_polls, links);
    });
}

void Poller::tick() {
    check_sockets_next();
    deactivate_if([](Polled& polled) {
        return polled.poll_is_syscall && ++polled.slot.idle_ticks > ticks_to_deactivate;
    });
}

bool Poller::arm(bool wants_messages) {
    if (!deactivate_if([](const Polled&) { return true; })) return false;
    check_sockets_next();
    const bool is_armed = std::ranges::all_of(
        queues_, [wants_messages](CompletionQueue* queue) { return queue->arm(wants_messages); });
    has_sleeper_ = is_armed && wants_messages;
    return is_armed;
}

void Poller::enable_async_sockets(bool enabled) noexcept {
    if (std::exchange(are_async_sockets_enabled_, enabled) != enabled)
        async_sockets_.modify(sockets_.descriptor(), enabled ? std::uint32_t{EPOLLIN} : 0);
}

bool Poller::housekeeping(Time now) {
    if (now < next_housekeeping_) return false;
    next_housekeeping_ = now + housekeeping_interval;
    // Arming one may activate another, which lengthens the list.
    for (std::size_t i = 0; i < housekeeping_list_.size();) {
        Polled& polled = *housekeeping_list_[i];
        const bool again = polled.housekeeping();
        if (polled.slot.state == Slot::State::cold && !arm(polled)) activate(polled);
        polled.slot.needs_housekeeping = again || polled.slot.state != Slot::State::cold;
        if (polled.slot.needs_housekeeping) {
            ++i;
        } else {
            housekeeping_list_[i] = housekeeping_list_.back();
            housekeeping_list_.pop_back();
        }
    }
    return true;
}

bool Poller::has_messages() const noexcept {
    return std::ranges::any_of(hot_, &Polled::has_messages);
}

bool Poller::wants_polling() const noexcept {
    return std::ranges::any_of(hot_, &Polled::wants_polling);
}

bool Poller::arm(Polled& polled) {
    const WaitFor wait_for = polled.arm();
    if (wait_for == WaitFor::nothing) return false;
    epoll_add(polled, wait_for == WaitFor::readable ? EPOLLIN : EPOLLIN | EPOLLOUT);
    polled.slot.busy_polls = 0;
    needs_recheck_ |= polled.slot.state == Slot::State::hot && !polled.has_session;
    return true;
}

void Poller::epoll_add(Polled& polled, std::uint32_t events) {
    Slot& slot = polled.slot;
    const int descriptor = polled.descriptor();
    if (slot.epoll != nullptr && slot.descriptor == descriptor && slot.events == events) return;
    epoll_remove(polled);
    if (descriptor < 0) return;
    Epoll& epoll = polled.poll_is_syscall ? sockets_ : notifications_;
    epoll.add(descriptor, events, &polled);
    watched_sockets_ += polled.poll_is_syscall ? 1 : 0;
    slot.epoll = &epoll;
    slot.descriptor = descriptor;
    slot.events = events;
}

// Arms and deactivates those that match. True if all of them could be armed. One that has work for
// the application is armed, but stays on the hot list so that the application finds it.
template <typename Predicate>
bool Poller::deactivate_if(Predicate wanted) {
    is_quiet_ = false;
    bool all_armed = true;
    for (std::size_t i = 0; i < hot_.size(); ++i) {
        Polled& polled = *hot_[i];
        if (!wanted(polled)) continue;
        polled.slot.idle_polls = 0;
        if (!arm(polled)) {
            all_armed = false;
            activate(polled);
        } else if (polled.has_messages() || polled.wants_polling()) {
            polled.slot.state = Slot::State::armed_with_undelivered;
        } else {
            polled.slot.state = Slot::State::cold;
            hot_[i--] = hot_.back();
            hot_.pop_back();
        }
    }
    return all_armed;
}

}  // namespace ferry::poll
