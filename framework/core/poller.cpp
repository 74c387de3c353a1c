#include "framework/core/poller.hpp"

#include <algorithm>
#include <bit>

namespace ferry::core {
namespace {

using Seat = Polled::Seat;

// An idle stream costs a system call at each poll. Beyond this many, one epoll_wait is cheaper.
constexpr std::size_t most_hot_streams = 4;
// Cooling spares every poll a look at the endpoint, and costs its next message a few microseconds.
constexpr std::uint32_t ticks_to_cool = 4;
// More empty polls than fit into a round trip through shared memory, so that a ping-pong makes no
// system call, yet few enough that a cold peer is seen within microseconds.
constexpr unsigned idle_polls_per_collect = 128;
// With nothing hot, every message waits for a collect.
constexpr unsigned glances_while_all_is_cold = 15;
constexpr std::chrono::seconds audit_interval{1};

}  // namespace

Poller::Poller(const Bell& news) {
    epoll_.add(news.descriptor(), EPOLLIN, nullptr);
}

void Poller::make_room() {
    hot_.reserve(std::bit_ceil(++seats_));
    audited_.reserve(std::bit_ceil(seats_));
}

void Poller::reheat(Polled& polled) noexcept {
    Seat& seat = polled.seat;
    seat.idle_ticks = 0;
    glances_left_ = 0;
    rouse();
    if (std::exchange(seat.state, Seat::State::hot) != Seat::State::cold) return;
    seat.hot_ticks = 0;
    hot_.push_back(&polled);
    if (polled.has_session() && !std::exchange(seat.audited, true)) audited_.push_back(&polled);
}

void Poller::unwatch(Polled& polled) noexcept {
    Seat& seat = polled.seat;
    if (seat.descriptor >= 0) epoll_.remove(std::exchange(seat.descriptor, -1));
}

bool Poller::should_collect() const noexcept {
    return hot_.empty() || eager_ticks_ > 0 ||
           idle_polls_ % idle_polls_per_collect == idle_polls_per_collect - 1;
}

bool Poller::collect() noexcept {
    std::array<epoll_event, 64> room;  // Not zeroed: only what is filled in is used.
    bool news = false;
    for (const epoll_event& event : epoll_.ready(room)) {
        if (auto* polled = static_cast<Polled*>(event.data.ptr)) {
            polled->notice();
            heat(*polled);
        } else {
            news = true;
        }
    }
    return news;
}

bool Poller::poll() {
    glances_left_ = 0;
    if (!hot_.empty()) rouse();
    bool moved = false;
    // NOLINTNEXTLINE(modernize-loop-convert): a handler's send may lengthen the list.
    for (std::size_t i = 0; i < hot_.size(); ++i) {
        Polled& polled = *hot_[i];
        polled.seat.active = polled.poll();
        if (!polled.seat.active) continue;
        polled.seat.idle_ticks = 0;
        moved = true;
    }
    if (has_batch()) flush(false);
    if (hot_.size() > most_hot_streams) limit_hot_streams();
    idle_polls_ = moved ? 0 : idle_polls_ + 1;
    return moved;
}

void Poller::gather_lookouts() noexcept {
    if (eager_ticks_ > 0 || 2 * hot_.size() > lookouts_.size()) return;
    lookout_count_ = 0;
    for (Polled* polled : hot_) {
        const std::optional<Channel::Lookout> lookout = polled->lookout();
        if (!lookout) return;
        polled->seat.state = Seat::State::glanced_at;
        for (std::uint64_t* word : *lookout) {
            if (word != nullptr) lookouts_[lookout_count_++] = word;
        }
    }
    glances_left_ = hot_.empty()
                        ? glances_while_all_is_cold
                        : idle_polls_per_collect - 1 - idle_polls_ % idle_polls_per_collect;
}

void Poller::flush(bool stranded) noexcept {
    batch_waiting_.store(false, std::memory_order_relaxed);
    for (Polled* polled : hot_) polled->flush(stranded);
}

void Poller::tick() {
    if (eager_ticks_ > 0) --eager_ticks_;
    cool_if([this](Polled& polled) {
        Seat& seat = polled.seat;
        seat.hot_ticks = std::min<std::uint8_t>(seat.hot_ticks + 1, 2);
        // In the epoll set, a busy socket would cost each of its packets a wake-up. A channel's
        // descriptor is quiet while it is polled, and tells of the peer's death.
        if (!polled.polls_a_socket()) {
            watch(polled, EPOLLIN);
        } else if (seat.hot_ticks > 1) {
            unwatch(polled);
        }
        seat.idle_ticks = std::min(seat.idle_ticks + 1, ticks_to_cool);
        return seat.idle_ticks == ticks_to_cool;
    });
}

bool Poller::arm() {
    return cool_if([](const Polled&) { return true; });
}

void Poller::audit(wireup::Time now) {
    if (now < next_audit_) return;
    next_audit_ = now + audit_interval;
    for (std::size_t i = 0; i < audited_.size();) {  // Arming one may heat another onto the list.
        Polled& polled = *audited_[i];
        const bool again = polled.audit();
        if (polled.seat.state == Seat::State::cold && !arm(polled)) heat(polled);
        polled.seat.audited = again || polled.seat.state != Seat::State::cold;
        if (polled.seat.audited) {
            ++i;
        } else {
            audited_[i] = audited_.back();
            audited_.pop_back();
        }
    }
}

bool Poller::has_messages() const noexcept {
    return std::any_of(hot_.begin(), hot_.end(),
                       [](const Polled* polled) { return polled->has_messages(); });
}

bool Poller::arm(Polled& polled) {
    const Awaits awaits = polled.arm();
    if (awaits == Awaits::nothing) return false;
    watch(polled, awaits == Awaits::readable ? EPOLLIN : EPOLLIN | EPOLLOUT);
    return true;
}

void Poller::watch(Polled& polled, std::uint32_t events) {
    Seat& seat = polled.seat;
    if (seat.descriptor == polled.descriptor() && seat.events == events) return;
    unwatch(polled);
    if (polled.descriptor() < 0) return;
    epoll_.add(polled.descriptor(), events, &polled);
    seat.descriptor = polled.descriptor();
    seat.events = events;
}

// True if all that were wanted could be armed. One whose messages wait for the application is
// armed, but stays on the list so that the application finds it.
template <typename Predicate>
bool Poller::cool_if(Predicate wanted) {
    glances_left_ = 0;
    bool all_armed = true;
    for (std::size_t i = 0; i < hot_.size();) {
        Polled& polled = *hot_[i];
        const bool is_wanted = wanted(polled);
        const bool armed = is_wanted && arm(polled);
        all_armed &= armed == is_wanted;
        if (is_wanted) polled.seat.state = armed ? Seat::State::holding : Seat::State::hot;
        if (is_wanted && !armed) rouse();
        if (armed && !polled.has_messages()) {
            polled.seat.state = Seat::State::cold;
            hot_[i] = hot_.back();
            hot_.pop_back();
        } else {
            ++i;
        }
    }
    return all_armed;
}

void Poller::limit_hot_streams() {
    const auto is_stream = [](const Polled* polled) { return polled->polls_a_socket(); };
    if (std::size_t(std::count_if(hot_.begin(), hot_.end(), is_stream)) <= most_hot_streams) return;
    cool_if([](const Polled& polled) { return polled.polls_a_socket() && !polled.seat.active; });
    eager_ticks_ = ticks_to_cool;
}

}  // namespace ferry::core
