#include "framework/wireup/race.hpp"

#include <algorithm>

namespace ferry::wireup {
namespace {

using namespace std::chrono_literals;
using Cause = Outcome::Cause;

// Longer than a connect takes on a working cluster network, so that most peers cost one socket.
constexpr Duration stagger = 100ms;
// A connected socket is given this long to finish before rivals start, since the peer may be busy.
constexpr Duration head_start = 1s;
// A route is tried with small packets only after the others have begun.
constexpr Duration pause_before_narrowing = 3 * stagger;
// A session that falls back stays there, so a port that is only flapping gets time to come up.
constexpr Duration patience_with_a_carrier = 2s;
constexpr Duration first_backoff = 10ms;
constexpr Duration longest_backoff = 1s;
// A firewall refuses just as a dead process does. This outlasts the reload of one.
constexpr Duration firewall_reload = 5s;

bool is_vacant(const Outcome& outcome) {
    return outcome.error == std::errc::connection_refused || outcome.cause == Cause::impostor;
}

// Trying again cannot help.
bool is_final(const Outcome& outcome) {
    return outcome.refusal == Refusal::component || outcome.refusal == Refusal::source;
}

// The peer is there, so a worse route would do no better.
bool reached_peer(const Outcome& outcome) {
    return outcome.cause == Cause::parked || outcome.refusal == Refusal::superfluous;
}

// Not worth waiting for, when another component could try.
bool is_firm(const Outcome& outcome) {
    return is_vacant(outcome) || is_final(outcome) ||
           outcome.error == std::errc::host_unreachable ||
           outcome.error == std::errc::network_unreachable;
}

}  // namespace

Race::Race(const std::vector<Route>& routes, Patience patience, History history, Time now,
           std::uint32_t seed)
    : patience_(patience),
      history_(history),
      deadline_(history.since + patience.deadline),
      jitter_(seed) {
    for (const Route& route : routes) runners_.push_back({route});
    if (runners_.empty()) return;
    // A route that connects and then carries nothing must not always win.
    const auto best = std::ranges::count_if(runners_, [&](const Runner& each) {
        return each.route.carrier.name == routes[0].carrier.name;
    });
    std::rotate(runners_.begin(), runners_.begin() + history.futile_links % best,
                runners_.begin() + best);

    Time start = now + backoff(history.futile_links);
    Time turn = start;
    for (std::size_t i = 0; i < runners_.size(); ++i) {
        if (i > 0 && runners_[i].route.carrier.name != runners_[i - 1].route.carrier.name) {
            start = turn += patience.attempt();
        }
        runners_[i].start = start;
        start += stagger;
    }
}

std::optional<std::size_t> Race::start_next(Time now) {
    for (std::size_t i = 0; i < runners_.size(); ++i) {
        Runner& runner = runners_[i];
        if (runner.start > now) continue;
        runner.start = never;
        if (runner.outcome.cause == Cause::untried) runner.outcome = {Cause::no_answer};
        return i;
    }
    return std::nullopt;
}

void Race::connected(std::size_t runner, Time now) {
    if (runners_[runner].failures > 0) return;
    runners_[runner].outcome = {Cause::silent};
    const auto is_unusable = [](const Runner& each) {
        return each.outcome.refusal == Refusal::unusable;
    };
    if (std::ranges::any_of(runners_, is_unusable))
        return;  // The next carrier's turn has been set.
    hold_untried(now + std::min(head_start, patience_.attempt()));
}

void Race::told_to_wait(std::size_t runner, Time now) {
    runners_[runner].outcome = {Cause::parked};
    vacant_since_ = never;
    deadline_ = std::min(now + patience_.deadline, history_.since + patience_.slow_modex());
    hold_untried(now + 2 * patience_.attempt());
}

void Race::failed(std::size_t runner, Outcome outcome, Time now) {
    Runner& failed = runners_[runner];
    const Outcome before = std::exchange(failed.outcome, outcome);
    // A parked attempt is renewed at once: each answer to it shows that the peer still lives.
    Duration pause = outcome.cause == Cause::parked ? 0s : backoff(failed.failures);
    if (outcome.calls_for_narrowing_after(before)) {
        failed.route.narrow = true;
        pause = std::max(pause, pause_before_narrowing);
    }
    failed.start = is_final(outcome) ? never : now + pause;
    ++failed.failures;
    if (outcome.refusal == Refusal::unusable) {
        bring_on_other_carriers(runner, now + (history_.was_linked ? patience_with_a_carrier : 0s));
    } else if (!reached_peer(outcome)) {
        bring_on_untried(runner, now);
    }

    // An address may be dialed from several interfaces, of which only one leads there.
    const auto leads_to_vacancy = [&](const Runner& one) {
        return std::ranges::any_of(runners_, [&](const Runner& each) {
            return is_vacant(each.outcome) && each.route.address == one.route.address;
        });
    };
    vacant_since_ =
        std::ranges::all_of(runners_, leads_to_vacancy) ? std::min(vacant_since_, now) : never;
    const bool hopeless =
        std::ranges::all_of(runners_, [](const Runner& each) { return is_final(each.outcome); });
    const bool dead = is_vacant(outcome) && vacant_since_ <= now - refusals_that_mean_death();
    // No network mends a lack of descriptors, so it gets the time of one attempt to pass.
    const bool starved = std::ranges::any_of(
        runners_, [](const Runner& each) { return each.outcome.lacked_descriptors(); });
    starved_since_ = starved ? std::min(starved_since_, now) : never;
    const bool starves =
        outcome.lacked_descriptors() && starved_since_ <= now - patience_.attempt();
    if (dead || starves || hopeless) deadline_ = now;
}

Time Race::next_event() const noexcept {
    Time next = deadline_;
    for (const Runner& runner : runners_) next = std::min(next, runner.start);
    return next;
}

// Refusals cut the deadline short only where no firewall is likely: on this host, or on a path that
// has worked. A peer that has only ever dialed in gets the time to notice a break for itself.
Duration Race::refusals_that_mean_death() const noexcept {
    const auto is_local = [](const Runner& each) {
        return each.route.carrier.reach == Reach::host;
    };
    if ((history_.was_linked && history_.was_reached) || std::ranges::any_of(runners_, is_local))
        return firewall_reload;
    return history_.was_linked ? 2 * firewall_reload : patience_.slow_modex();
}

// None at first. Then it doubles, with jitter so that a crowd that failed together spreads out.
Duration Race::backoff(unsigned failures) {
    if (failures == 0) return 0s;
    const Duration ceiling = std::min(
        {first_backoff * (1 << std::min(failures - 1, 10U)), longest_backoff, patience_.attempt()});
    std::uniform_int_distribution<Duration::rep> spread(ceiling.count() / 2, ceiling.count());
    return Duration(spread(jitter_));
}

// Moves the untried runners back together, keeping their stagger.
void Race::hold_untried(Time until) {
    std::optional<Duration> delay;
    for (Runner& runner : runners_) {
        if (runner.outcome.cause != Cause::untried) continue;
        if (!delay) delay = std::max(until - runner.start, Duration::zero());
        runner.start += *delay;
    }
}

void Race::bring_on_other_carriers(std::size_t failed, Time start) {
    for (Runner& runner : runners_) {
        if (runner.outcome.cause != Cause::untried ||
            runner.route.carrier.name == runners_[failed].route.carrier.name)
            continue;
        runner.start = std::min(runner.start, start);
        start += stagger;
    }
}

// The next address starts at once. The next component does too, if all before it are hopeless.
void Race::bring_on_untried(std::size_t failed, Time now) {
    const auto next = std::find_if(runners_.begin(), runners_.end(), [](const Runner& runner) {
        return runner.outcome.cause == Cause::untried;
    });
    if (next == runners_.end()) return;
    const std::string& carrier = next->route.carrier.name;
    const auto is_hopeless = [](const Runner& runner) { return is_firm(runner.outcome); };
    if (carrier != runners_[failed].route.carrier.name &&
        !std::all_of(runners_.begin(), next, is_hopeless)) {
        return;
    }
    Time start = now;
    for (auto each = next; each != runners_.end() && each->route.carrier.name == carrier; ++each) {
        each->start = std::min(each->start, start);
        start += stagger;
    }
}

}  // namespace ferry::wireup
