#include "framework/wireup/dialer.hpp"

#include <algorithm>

namespace ferry::wireup {
namespace {

using namespace std::chrono_literals;
using Cause = Outcome::Cause;
using Candidate = Dialer::Candidate;

// Longer than a connect takes on a working cluster network, so that most peers cost one socket.
constexpr Duration stagger = 100ms;
// A host with containers has hundreds of addresses. Those beyond the first few are swept quickly,
// and each gets a short time at first, so that few sockets are open at once.
constexpr std::size_t likely_routes = 8;
constexpr int unlikely_at_once = 32;
constexpr Duration first_unlikely_connect = 500ms;
constexpr Duration unlikely_stagger = first_unlikely_connect / unlikely_at_once;
// TCP backs off its retransmissions, so an attempt that is quiet for this long gets a second beside
// it. The new one finds a path soon after it returns, and the old one still serves a slow path.
constexpr Duration redial_interval = 3s;
// A connected socket gets this long before other routes start, since the peer may be busy.
constexpr Duration head_start = 1s;
// A route is tried with small packets only after the others have begun.
constexpr Duration pause_before_small_mss = 3 * stagger;
// A fallback to another transport is permanent, so a port that is flapping gets time to come up.
constexpr Duration wait_before_fallback = 2s;
constexpr Duration first_backoff = 10ms;
constexpr Duration longest_backoff = 1s;
// More would let thousands of dialers keep a busy peer from doing anything but refuse them.
constexpr unsigned quick_tries_if_busy = 16;
// A firewall refuses just as a dead process does. This outlasts the reload of one.
constexpr Duration firewall_reload = 5s;
// Enough for another component, which may need less, to make the link.
constexpr Duration memory_shortage_timeout = 1s;

// Trying again cannot help.
bool is_final(const Outcome& outcome) {
    return outcome.reject_reason == RejectReason::component ||
           outcome.reject_reason == RejectReason::source;
}

// The peer is there, so a worse route would do no better.
bool reached_peer(const Outcome& outcome) {
    return outcome.cause == Cause::told_to_wait ||
           outcome.reject_reason == RejectReason::superfluous ||
           outcome.reject_reason == RejectReason::busy;
}

// This failure is not worth waiting out when another component could be tried.
bool is_definite(const Outcome& outcome) {
    return outcome.found_no_listener() || is_final(outcome) || outcome.lacked_memory();
}

bool is_untried(const Candidate& candidate) {
    return candidate.outcome.cause == Cause::untried;
}

bool share_a_transport(const Candidate& a, const Candidate& b) {
    return a.route.transport.name == b.route.transport.name;
}

template <typename Predicate>
bool any_outcome(const std::vector<Candidate>& candidates, Predicate holds) {
    return std::ranges::any_of(candidates, holds, &Candidate::outcome);
}

// Keeps `since` at the time when the condition began to hold, or at `never` while it does not.
void track(Time& since, bool holds, Time now) {
    since = holds ? std::min(since, now) : never;
}

}  // namespace

Dialer::Dialer(const std::vector<net::Route>& routes, Timeouts timeouts, History history, Time now,
               std::uint32_t seed)
    : timeouts_(timeouts), history_(history), jitter_(seed) {
    for (const net::Route& route : routes) candidates_.push_back({route});
    if (candidates_.empty()) return;
    // A route that connects and then carries nothing must not always win.
    const auto best = std::ranges::count_if(candidates_, [&](const Candidate& each) {
        return share_a_transport(each, candidates_[0]);
    });
    std::rotate(candidates_.begin(), candidates_.begin() + history.failed_links % best,
                candidates_.begin() + best);
    for (std::size_t i = likely_routes; i < candidates_.size(); ++i) {
        candidates_[i].is_unlikely =
            candidates_[i].route.rail == no_rail &&
            share_a_transport(candidates_[i], candidates_[i - likely_routes]);
    }
    schedule_untried(candidates_.begin(), now + backoff(history.failed_links));
}

std::optional<std::size_t> Dialer::start_next(Time now) {
    const auto due =
        std::ranges::find_if(candidates_, [&](const Candidate& each) { return each.start <= now; });
    if (due == candidates_.end()) return std::nullopt;
    if (due->stage || is_untried(*due))
        set_outcome(*due, {due->stage.value_or(Cause::no_answer)}, now);
    advance(*due, Cause::no_answer, now);
    return due - candidates_.begin();
}

Duration Dialer::time_to_connect(std::size_t candidate) const noexcept {
    const Candidate& dialed = candidates_[candidate];
    if (!dialed.is_unlikely) return timeouts_.attempt();
    return exponential_backoff(first_unlikely_connect, dialed.failures, timeouts_.attempt());
}

void Dialer::connected(std::size_t candidate, Time now) {
    advance(candidates_[candidate], Cause::silent, now);
    if (candidates_[candidate].failures > 0) return;
    set_outcome(candidates_[candidate], {Cause::silent}, now);
    const auto is_unusable = [](const Outcome& each) {
        return each.reject_reason == RejectReason::unusable;
    };
    if (any_outcome(candidates_, is_unusable)) return;  // The next transport is already scheduled.
    hold_untried(now + std::min(head_start, timeouts_.attempt()));
}

void Dialer::told_to_wait(std::size_t candidate, Time now) {
    advance(candidates_[candidate], Cause::told_to_wait, now);
    set_outcome(candidates_[candidate], {Cause::told_to_wait}, now);
    hold_untried(now + 2 * std::min(redial_interval, timeouts_.attempt()));
}

void Dialer::answered(std::size_t candidate, Time now) {
    advance(candidates_[candidate], Cause::silent, now);
    set_outcome(candidates_[candidate], {Cause::silent}, now);
}

void Dialer::failed(std::size_t candidate, Outcome outcome, Time now) {
    Candidate& failed = candidates_[candidate];
    // An attempt that was told to wait is renewed at once: each answer to it shows that the peer
    // still lives.
    Duration pause = outcome.cause == Cause::told_to_wait ? 0s : backoff(failed.failures);
    // The peer frees a place for this dialer, which others take if it is not soon back.
    if (outcome.reject_reason == RejectReason::busy)
        pause = backoff(1 + failed.failures / quick_tries_if_busy);
    if (outcome.needs_small_mss_after(failed.outcome)) {
        failed.route.small_mss = true;
        pause = std::max(pause, pause_before_small_mss);
    }
    set_outcome(failed, outcome, now);
    failed.stage.reset();
    failed.start = is_final(outcome) ? never : now + pause;
    ++failed.failures;
    if (failed.is_unlikely && outcome.host_is_silent()) {
        failed.start = std::max(failed.start, sweep_ends_);
        const bool held_a_socket = outcome.cause == Cause::no_answer;
        sweep_ends_ = failed.start + (held_a_socket ? time_to_connect(candidate) / unlikely_at_once
                                                    : unlikely_stagger);
    }
    if (!reached_peer(outcome)) start_untried_sooner(failed, now);
    give_up_if_hopeless(outcome, now);
}

Time Dialer::next_event() const noexcept {
    Time next = deadline();
    for (const Candidate& candidate : candidates_) next = std::min(next, candidate.start);
    return next;
}

bool Dialer::will_wait(Time now) const noexcept {
    return !seems_gone() && shortage_since_ == never && deadline() > now + timeouts_.attempt();
}

// When silence turns into errors, as it may while a stopped peer catches up, the connect timeout
// starts again.
Time Dialer::deadline() const noexcept {
    Time limit = history_.since + timeouts_.outage;
    if (!history_.carried_data && !is_in_outage()) {
        limit = outage_until_ ? std::min(limit, *outage_until_ + timeouts_.connect)
                              : history_.since + timeouts_.connect;
    }
    return std::min(limit, given_up_at_);
}

bool Dialer::is_in_outage() const noexcept {
    return any_outcome(candidates_, [this](const Outcome& each) {
        return each.process_is_silent() ||
               (each.host_is_silent() && (history_.host_was_reached || was_accepted_));
    });
}

// How long refusals must last to mean that the peer has died. It is short only where no firewall is
// likely: on this host, or on a path that has worked. A peer that has only ever dialed in gets time
// to notice the break for itself. A link that is still open would have been reset by a death.
Duration Dialer::refusal_timeout() const noexcept {
    const auto is_local = [](const Candidate& each) {
        return each.route.transport.reach == Reach::host;
    };
    if (std::ranges::any_of(candidates_, is_local)) return firewall_reload;
    if (!history_.was_linked || history_.link_is_stalled) return timeouts_.connect;
    return history_.dial_succeeded ? firewall_reload : 2 * firewall_reload;
}

// A Unix socket loses nothing, so a second attempt would do no better than the first.
void Dialer::advance(Candidate& candidate, Cause stage, Time now) {
    candidate.stage = stage;
    const bool redials = candidate.route.transport.reach == Reach::network &&
                         (!candidate.is_unlikely || stage != Cause::no_answer);
    candidate.start = redials ? now + redial_interval : never;
}

void Dialer::set_outcome(Candidate& candidate, const Outcome& outcome, Time now) {
    // Every attempt passes through a moment of silence.
    if (outage_since_ <= now - std::min(redial_interval, timeouts_.attempt())) {
        outage_until_ = now;
        was_accepted_ = true;
    }
    candidate.outcome = outcome;
    track(outage_since_, is_in_outage(), now);

    // An address may be dialed from several interfaces, of which only one leads there.
    const auto has_no_listener = [&](const Candidate& one) {
        return std::ranges::any_of(candidates_, [&](const Candidate& each) {
            return each.outcome.found_no_listener() && each.route.address == one.route.address;
        });
    };
    track(no_listener_since_, std::ranges::all_of(candidates_, has_no_listener), now);
    // The peer's other networks may always have been silent. A death resets the link, and leaves
    // nothing listening at an address that is known to lead to the host.
    const auto tells_of_death = [&](const Candidate& each) {
        return each.outcome.found_no_listener() && !history_.link_is_stalled &&
               (history_.was_reset || each.route.address == history_.known_address);
    };
    track(refused_since_,
          std::ranges::any_of(candidates_, tells_of_death) &&
              !any_outcome(candidates_, &Outcome::process_is_silent),
          now);
}

// Gives up before the deadline, where there is evidence that waiting will not help.
void Dialer::give_up_if_hopeless(const Outcome& outcome, Time now) {
    const bool hopeless = std::ranges::all_of(candidates_, is_final, &Candidate::outcome);
    const bool dead = outcome.found_no_listener() &&
                      (no_listener_since_ <= now - std::min(refusal_timeout(), timeouts_.connect) ||
                       refused_since_ <= now - timeouts_.connect);
    track(shortage_since_,
          any_outcome(candidates_, &Outcome::lacked_descriptors) ||
              any_outcome(candidates_, &Outcome::lacked_memory),
          now);
    // No other route cures a shortage. Descriptors come free as other handshakes end.
    const bool is_exhausted =
        (outcome.lacked_descriptors() && shortage_since_ <= now - timeouts_.attempt()) ||
        (outcome.lacked_memory() && shortage_since_ <= now - memory_shortage_timeout);
    if (dead || is_exhausted || hopeless) given_up_at_ = now;
}

// No delay at first. Then it doubles, with jitter so that ranks that failed together spread out.
Duration Dialer::backoff(unsigned failures) {
    if (failures == 0) return 0s;
    const Duration ceiling = exponential_backoff(first_backoff, failures - 1,
                                                 std::min(longest_backoff, timeouts_.attempt()));
    std::uniform_int_distribution<Duration::rep> spread(ceiling.count() / 2, ceiling.count());
    return Duration(spread(jitter_));
}

// Schedules the untried candidates of one transport, from `first` on, at staggered times from
// `start`. None is made later than it was.
void Dialer::schedule_untried(Candidates::iterator first, Time start) {
    for (auto each = first; each != candidates_.end() && share_a_transport(*each, *first); ++each) {
        if (!is_untried(*each)) continue;
        each->start = std::min(each->start, start);
        start += each->is_unlikely ? unlikely_stagger : stagger;
        sweep_ends_ = std::max(sweep_ends_, each->start);
    }
}

// Delays all untried candidates by the same time, which keeps their stagger.
void Dialer::hold_untried(Time until) {
    std::optional<Duration> delay;
    for (Candidate& candidate : candidates_) {
        if (!is_untried(candidate) || candidate.start == never) continue;
        if (!delay) delay = std::max(until - candidate.start, Duration::zero());
        candidate.start += *delay;
    }
}

// After a failure, the next address starts at once. The next component is not tried for mere
// silence, which it would meet too. It could only win by chance when the silence ends, and the peer
// would then stay on it for good.
void Dialer::start_untried_sooner(const Candidate& failed, Time now) {
    const Outcome& outcome = failed.outcome;
    if (outcome.reject_reason == RejectReason::unusable) {
        const auto other = std::ranges::find_if(candidates_, [&](const Candidate& each) {
            return is_untried(each) && !share_a_transport(each, failed);
        });
        return schedule_untried(other, now + (history_.was_linked ? wait_before_fallback : 0s));
    }
    const auto next = std::ranges::find_if(candidates_, is_untried);
    if (next == candidates_.end()) return;
    if (share_a_transport(*next, failed) ||
        std::ranges::all_of(candidates_.begin(), next, is_definite, &Candidate::outcome)) {
        schedule_untried(next, now);
    } else if (!outcome.process_is_silent() && !outcome.host_is_silent()) {
        schedule_untried(next, now + timeouts_.attempt());
    }
}

}  // namespace ferry::wireup
