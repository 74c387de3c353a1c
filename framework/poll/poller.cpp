#include "framework/poll/poller.hpp"

#include <algorithm>
#include <bit>

namespace ferry::poll {
namespace {

using Slot = Polled::Slot;

// An idle stream costs a system call at each poll. Beyond this many, one epoll_wait is cheaper.
constexpr std::size_t most_hot_streams = 4;
// Cooling an endpoint makes every pass cheaper, and delays its next message by a few microseconds.
constexpr std::uint32_t ticks_to_cool = 4;
// More empty polls than fit into a round trip through shared memory, so that a ping-pong makes no
// system call, yet few enough that a cold peer is seen within microseconds.
constexpr unsigned idle_polls_per_collect = 128;
// With nothing hot, every message waits for a collect, so more fast polls would add latency.
constexpr unsigned fast_polls_while_all_is_cold = 15;
// A fast poll delays the message that it finds, so fast polls do not begin in a short gap.
constexpr unsigned idle_polls_before_fast_polling = 8;
constexpr std::chrono::seconds housekeeping_interval{1};

}  // namespace

Poller::Poller(const EventFd& events) {
    epoll_.add(events.descriptor(), EPOLLIN, nullptr);
}

void Poller::reserve_slot() {
    hot_.reserve(std::bit_ceil(++slots_));
    housekeeping_list_.reserve(std::bit_ceil(slots_));
}

void Poller::reactivate(Polled& polled) noexcept {
    Slot& slot = polled.slot;
    slot.idle_ticks = 0;
    fast_polls_left_ = 0;
    resume_ticks();
    if (std::exchange(slot.state, Slot::State::hot) != Slot::State::cold) return;
    slot.hot_ticks = 0;
    hot_.push_back(&polled);
    if (polled.has_session && !std::exchange(slot.needs_housekeeping, true))
        housekeeping_list_.push_back(&polled);
}

void Poller::unwatch(Polled& polled) noexcept {
    Slot& slot = polled.slot;
    if (slot.descriptor >= 0) epoll_.remove(std::exchange(slot.descriptor, -1));
}

bool Poller::should_collect() const noexcept {
    return hot_.empty() || eager_ticks_ > 0 ||
           idle_polls_ % idle_polls_per_collect == idle_polls_per_collect - 1;
}

bool Poller::collect() noexcept {
    std::array<epoll_event, 64> room;  // Not zeroed: only what is filled in is used.
    bool events = false;
    for (const epoll_event& event : epoll_.ready(room)) {
        if (auto* polled = static_cast<Polled*>(event.data.ptr)) {
            polled->on_readable();
            activate(*polled);
        } else {
            events = true;
        }
    }
    return events;
}

bool Poller::poll() {
    fast_polls_left_ = 0;
    if (!hot_.empty()) resume_ticks();
    bool moved = false;
    // NOLINTNEXTLINE(modernize-loop-convert): a handler's send may lengthen the list.
    for (std::size_t i = 0; i < hot_.size(); ++i) {
        Polled& polled = *hot_[i];
        polled.slot.active = polled.poll();
        if (!polled.slot.active) continue;
        polled.slot.idle_ticks = 0;
        moved = true;
    }
    if (has_batch()) flush(false);
    if (hot_.size() > most_hot_streams) limit_hot_streams();
    idle_polls_ = moved ? 0 : idle_polls_ + 1;
    return moved;
}

void Poller::allow_fast_polls() noexcept {
    if (idle_polls_ < idle_polls_before_fast_polling || eager_ticks_ > 0) return;
    fast_polls_left_ = hot_.empty()
                           ? fast_polls_while_all_is_cold
                           : idle_polls_per_collect - 1 - idle_polls_ % idle_polls_per_collect;
}

void Poller::flush(bool by_timer) noexcept {
    batch_waiting_.store(false, std::memory_order_relaxed);
    for (Polled* polled : hot_) polled->flush(by_timer);
}

void Poller::tick() {
    if (eager_ticks_ > 0) --eager_ticks_;
    cool_if([this](Polled& polled) {
        Slot& slot = polled.slot;
        slot.hot_ticks = std::min<std::uint8_t>(slot.hot_ticks + 1, 2);
        // In the epoll set, a busy socket would cost a wake-up for each packet. Any other channel's
        // descriptor is quiet while it is polled, and reports the peer's death.
        if (!polled.poll_is_syscall) {
            watch(polled, EPOLLIN);
        } else if (slot.hot_ticks > 1) {
            unwatch(polled);
        }
        slot.idle_ticks = std::min(slot.idle_ticks + 1, ticks_to_cool);
        return slot.idle_ticks == ticks_to_cool;
    });
}

bool Poller::arm() {
    return cool_if([](const Polled&) { return true; });
}

void Poller::housekeeping(Time now) {
    if (now < next_housekeeping_) return;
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
}

bool Poller::has_messages() const noexcept {
    return std::any_of(hot_.begin(), hot_.end(),
                       [](const Polled* polled) { return polled->has_messages(); });
}

bool Poller::arm(Polled& polled) {
    const WaitFor wait_for = polled.arm();
    if (wait_for == WaitFor::nothing) return false;
    watch(polled, wait_for == WaitFor::readable ? EPOLLIN : EPOLLIN | EPOLLOUT);
    return true;
}

void Poller::watch(Polled& polled, std::uint32_t events) {
    Slot& slot = polled.slot;
    if (slot.descriptor == polled.descriptor() && slot.events == events) return;
    unwatch(polled);
    if (polled.descriptor() < 0) return;
    epoll_.add(polled.descriptor(), events, &polled);
    slot.descriptor = polled.descriptor();
    slot.events = events;
}

// Arms and cools those that match. True if all of them could be armed. One that has work for
// the application is armed, but stays on the hot list so that the application finds it.
template <typename Predicate>
bool Poller::cool_if(Predicate wanted) {
    fast_polls_left_ = 0;
    bool all_armed = true;
    for (std::size_t i = 0; i < hot_.size();) {
        Polled& polled = *hot_[i];
        const bool is_wanted = wanted(polled);
        const bool armed = is_wanted && arm(polled);
        all_armed &= armed == is_wanted;
        if (is_wanted) polled.slot.state = armed ? Slot::State::holding : Slot::State::hot;
        if (is_wanted && !armed) resume_ticks();
        if (armed && !polled.has_messages() && !polled.can_assist()) {
            polled.slot.state = Slot::State::cold;
            hot_[i] = hot_.back();
            hot_.pop_back();
        } else {
            ++i;
        }
    }
    return all_armed;
}

void Poller::limit_hot_streams() {
    const auto is_stream = [](const Polled* polled) { return polled->poll_is_syscall; };
    if (std::size_t(std::count_if(hot_.begin(), hot_.end(), is_stream)) <= most_hot_streams) return;
    cool_if([](const Polled& polled) { return polled.poll_is_syscall && !polled.slot.active; });
    eager_ticks_ = ticks_to_cool;
}

}  // namespace ferry::poll
