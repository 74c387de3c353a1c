// What ferry does, and what it costs, while the application is not polling.
#include <sys/resource.h>

#include <thread>

#include "pair.hpp"
#include "patterns.hpp"

namespace ferry::bench {
namespace {

struct Usage {
    static Usage so_far() {
        rusage used{};
        getrusage(RUSAGE_SELF, &used);
        const auto seconds = [](timeval time) {
            return double(time.tv_sec) + double(time.tv_usec) / 1e6;
        };
        return {seconds(used.ru_utime) + seconds(used.ru_stime), double(used.ru_nvcsw)};
    }

    double cpu_seconds;
    double sleeps;
};

// From the last send of a burst until it arrives, while the sender computes on its core. The ranks
// must share a clock, and so a host.
class Burst {
public:
    explicit Burst(Pair& pair) : pair_(pair) {
        pair.context.on_message(burst_tag,
                                [this](Endpoint /*source*/, Bytes /*bytes*/) { ++arrived_; });
        pair.barrier();  // No burst may come before its handler.
    }

    double delay_of_last() {
        // Traffic that is polled for comes first, as in an application, so that batching is on.
        for (int round = 0; round < 100; ++round) {
            burst();
            pair_.barrier();
        }
        burst();
        const double ended = now();
        while (pair_.is_first() && now() < ended + 0.02) {
        }
        return std::abs(pair_.exchange(ended) - ended);
    }

private:
    static constexpr int length = 10;

    void burst() {
        for (int i = 0; pair_.is_first() && i < length; ++i)
            pair_.send(pair_.peer, burst_tag, Bytes(pair_.out).first(8));
        if (!pair_.is_first()) pair_.spin_until([&] { return arrived_ == length; });
        arrived_ = 0;
    }

    Pair& pair_;
    int arrived_ = 0;
};

}  // namespace

void overlap(Pair& pair) {
    Request request;
    const auto start = [&] {
        if (pair.is_first()) pair.peer.put(pair.out, pair.peer_in, 0, request);
    };
    report_overlap(pair, start, [&] { pair.finish(request); });
    Burst burst(pair);
    double worst = 0;
    const double usual = pair.median([&] {
        const double delay = burst.delay_of_last();
        worst = std::max(worst, delay);
        return delay;
    });
    pair.report("last_of_burst", 8, usual * 1e6, "us");
    pair.report("worst_last_of_burst", 8, worst * 1e6, "us");
}

// The first rank is connected, and waits for ten seconds in which nothing comes. Then it stays out
// of ferry for as long. The whole process is counted, with all its threads.
void idle(Pair& pair) {
    constexpr std::chrono::seconds span{10};
    const auto per_second = [&](double amount) { return amount / double(span.count()); };
    pair.barrier();
    const Usage start = Usage::so_far();
    pair.context.wait_until([] { return false; }, span);
    const Usage waited = Usage::so_far();
    std::this_thread::sleep_for(span);
    const Usage slept = Usage::so_far();
    pair.report("cpu_in_wait", span.count(),
                100 * per_second(waited.cpu_seconds - start.cpu_seconds), "%");
    pair.report("idle_wakeups", span.count(), per_second(slept.sleeps - waited.sleeps), "/s");
}

}  // namespace ferry::bench
