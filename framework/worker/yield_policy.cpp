#include "framework/worker/yield_policy.hpp"

#include <fmt/format.h>
#include <sched.h>
#include <sys/resource.h>

#include <algorithm>

#include "framework/base/cpu_quota.hpp"

namespace ferry::worker {
namespace {

using namespace std::chrono_literals;
constexpr auto relaxed = std::memory_order_relaxed;

// A probe costs three system calls, so a rank that is not oversubscribed makes one only after this
// long a wait. The wait doubles while probes find no other thread, up to about a time slice.
constexpr Duration idle_before_probe = 20us;
constexpr int max_doublings = 8;
constexpr unsigned yields_per_probe = 16;
// About so many probes in a row must find no other thread before the rank spins again.
constexpr int highest_score = 8;
// Clock reads that are further apart than this have the application's own work in between.
constexpr Duration longest_spin = 100us;
constexpr Duration quota_sleep = 50us;

long preemptions() noexcept {
    rusage usage{};
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nivcsw;
}

}  // namespace

YieldPolicy::YieldPolicy(std::uint32_t local_ranks, Log& log) : log_(log) {
    const std::optional<double> quota = cpu_quota();
    over_quota_ = quota && local_ranks > *quota;
    if (!over_quota_) return;
    log_.detail(help::render("over-quota",
                             {{"ranks", local_ranks}, {"cores", fmt::format("{:g}", *quota)}}));
}

void YieldPolicy::yield_or_sleep(unsigned polls) noexcept {
    if (is_oversubscribed()) {
        const unsigned yields = yields_.load(relaxed) + 1;
        yields_.store(yields, relaxed);
        yields % yields_per_probe == 0 ? test_oversubscription() : void(sched_yield());
    }
    if (polls % polls_per_clock_read != 0) return;

    const Time now = Clock::now();
    if (polls > polls_per_clock_read) {
        const Duration waited = now - last_clock_read_.load(relaxed);
        const int doublings = over_quota_ ? 0 : std::max(-score_.load(relaxed), 0);
        if (waited < idle_before_probe * (1 << doublings)) return;
        const bool sleeps = over_quota_ && waited < longest_spin;
        sleeps ? std::this_thread::sleep_for(quota_sleep) : test_oversubscription();
    }
    last_clock_read_.store(Clock::now(), relaxed);
}

void YieldPolicy::test_oversubscription() noexcept {
    const long before = preemptions();
    sched_yield();
    const int last = score_.load(relaxed);
    const int score = preemptions() > before ? std::max(last, 0) + 1 : last - 1;
    score_.store(std::clamp(score, -max_doublings, highest_score), relaxed);
    if (score == highest_score && !announced_.exchange(true, relaxed))
        log_.detail(help::render("crowded"));
}

}  // namespace ferry::worker
