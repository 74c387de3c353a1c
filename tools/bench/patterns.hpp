// The traffic that is timed over ferry and over MPI alike. Every byte goes from the sender's `out`
// into the receiver's `in`.
//
// A `Ranks` is a Bench with send(size, count), receive(size, count), and send_and_receive(size,
// count), which does both at once. They are not virtual, so that the benchmark adds nothing to a
// message's cost.
#pragma once

#include <cstring>
#include <thread>
#include <utility>

#include "bench.hpp"

namespace ferry::bench {

template <typename Ranks>
void ping_pong(Ranks& ranks, std::size_t size) {
    if (ranks.is_first()) ranks.send(size, 1);
    ranks.receive(size, 1);
    if (!ranks.is_first()) ranks.send(size, 1);
}

template <typename Ranks>
void stream(Ranks& ranks, std::size_t size) {
    if (ranks.is_first()) {
        ranks.send(size, Bench::window);
        ranks.receive(0, 1);
    } else {
        ranks.receive(size, Bench::window);
        ranks.send(0, 1);
    }
}

/// `step(size)` makes so many transfers.
template <typename Step>
void report_flow(Bench& bench, const std::string& prefix, std::size_t transfers, Step step) {
    for (const std::size_t size : {std::size_t{8}, 4 * kib, 64 * kib, mib, Bench::largest}) {
        const double rate = double(transfers) / bench.seconds_per_step([&] { step(size); });
        bench.check_received(size);
        size == 8 ? bench.report(prefix + "rate", size, rate / 1e6, "Mmsg/s")
                  : bench.report(prefix + "bandwidth", size, rate * double(size) / 1e9, "GB/s");
    }
}

template <typename Ranks>
void point_to_point(Ranks& ranks) {
    for (const std::size_t size : {std::size_t{8}, kib, 16 * kib, mib}) {
        const double round_trip = ranks.seconds_per_step([&] { ping_pong(ranks, size); });
        ranks.check_received(size);
        ranks.report("latency", size, round_trip / 2 * 1e6, "us");
    }
    report_flow(ranks, "", Bench::window, [&](std::size_t size) { stream(ranks, size); });
}

template <typename Ranks>
void both_ways(Ranks& ranks) {
    report_flow(ranks, "both_", 2 * Bench::window,
                [&](std::size_t size) { ranks.send_and_receive(size, Bench::window); });
}

/// As in an application, each payload has just been written and is then read. That is timed too.
template <typename Ranks>
void fresh(Ranks& ranks) {
    constexpr std::size_t cache_line = 64;
    std::uint8_t round = 0;
    for (const std::size_t size : {kib, 16 * kib, 64 * kib, 256 * kib, mib, Bench::largest}) {
        const auto write_and_send = [&] {
            std::memset(ranks.out.data(), round, size);
            ranks.send(size, 1);
        };
        const double round_trip = ranks.seconds_per_step([&] {
            ++round;
            if (ranks.is_first()) write_and_send();
            ranks.receive(size, 1);
            std::byte wrong{};
            for (std::size_t at = 0; at < size; at += cache_line)
                wrong |= ranks.in[at] ^ std::byte{round};
            Bench::require(wrong == std::byte{}, "payload");
            if (!ranks.is_first()) write_and_send();
        });
        ranks.report("fresh_latency", size, round_trip / 2 * 1e6, "us");
    }
    ranks.refill();
}

template <typename Ranks>
void tail(Ranks& ranks) {
    const auto step = [&] { ping_pong(ranks, 8); };
    std::vector<double> samples(std::size_t(ranks.repeats_for(step, 0.02)));
    for (const std::size_t percent : {50U, 99U}) {
        const double round_trip = ranks.median([&] {
            ranks.timed(step, long(samples.size() / 4));
            double last = now();
            for (double& sample : samples) {
                step();
                const double before = std::exchange(last, now());
                sample = last - before;
            }
            return percentile(samples, percent);
        });
        ranks.check_received(8);
        ranks.report("latency_p" + std::to_string(percent), 8, round_trip / 2 * 1e6, "us");
    }
}

/// Reports the median time of `step`, when the first rank, or each, computes before it.
template <typename Step>
void report_after_computing(Bench& bench, const std::string& name, bool all_compute, Step step) {
    for (const std::size_t microseconds : {100U, 3000U, 10'000U}) {
        std::vector<double> samples(std::max<std::size_t>(20'000 / microseconds, 7));
        const double seconds = bench.median([&] {
            bench.timed(step, 2);
            for (double& sample : samples) {
                double start = now();
                const double until = start + 1e-6 * double(microseconds);
                while ((all_compute || bench.is_first()) && start < until) start = now();
                step();
                sample = now() - start;
            }
            return percentile(samples, 50);
        });
        bench.check_received(8);
        bench.report(name + "_after_computing", microseconds, seconds * 1e6, "us");
    }
}

/// Programs compute between their messages. Only the round trip after the computing is timed.
template <typename Ranks>
void after_computing(Ranks& ranks) {
    report_after_computing(ranks, "round_trip", false, [&] { ping_pong(ranks, 8); });
}

/// Both ranks send several messages and receive as many, as neighbours in a grid do.
template <typename Ranks>
void exchanges(Ranks& ranks) {
    constexpr std::size_t messages = 4;
    for (const std::size_t size : {std::size_t{256}, 16 * kib, 256 * kib}) {
        const double seconds =
            ranks.seconds_per_step([&] { ranks.send_and_receive(size, messages); });
        ranks.check_received(size);
        ranks.report("exchange", size, seconds * 1e6, "us");
    }
    report_after_computing(ranks, "exchange", true, [&] { ranks.send_and_receive(kib, messages); });
}

/// Protocols change at round sizes, so each of those is followed by one just above it. The sizes
/// take turns, so that a drift in the machine's speed does not look like a step.
template <typename Ranks>
void sweep(Ranks& ranks) {
    struct Point {
        std::size_t size;
        long repeats = 0;
        std::vector<double> samples{};
    };
    std::vector<Point> points;
    for (std::size_t round = 8; round < Bench::largest; round *= 2) {
        for (const std::size_t size : {round, round + 1, round + round / 2})
            points.push_back({size});
    }
    points.push_back({Bench::largest});
    for (std::size_t turn = 0; turn < 21; ++turn) {
        for (Point& point : points) {
            const auto step = [&] { ping_pong(ranks, point.size); };
            if (turn == 0) point.repeats = ranks.repeats_for(step, 0.002);
            ranks.timed(step, point.repeats / 8 + 1);
            point.samples.push_back(ranks.timed(step, point.repeats) / double(point.repeats));
        }
    }
    ranks.check_received(Bench::largest);

    std::pair<double, std::size_t> worst;
    double before = 0;
    for (const Point& point : points) {
        const double latency = percentile(point.samples, 50) / 2 * 1e6;
        ranks.report("sweep", point.size, latency, "us");
        worst = std::max(worst, {std::exchange(before, latency) / latency, point.size});
    }
    ranks.report("sweep_most_speedup_at", worst.second, worst.first, "times");
}

/// The time left in the wait for a transfer, after both ranks have stayed away for 50 ms.
template <typename Start, typename Wait>
void report_overlap(Bench& bench, Start start, Wait wait) {
    const double left = bench.median([&] {
        bench.barrier();
        start();
        std::this_thread::sleep_for(std::chrono::milliseconds(50));
        const double back = now();
        wait();
        const double waited = now() - back;
        const double slower = std::max(waited, bench.trade(waited));
        bench.check_received(Bench::largest);
        return slower;
    });
    bench.report("wait_after_overlap", Bench::largest, left * 1e6, "us");
}

/// `get(into)` reads the second word of the other rank's memory, which holds the start of `out`.
/// `add()` adds one to the first, and returns what it was. Each waits for its completion.
template <typename Get, typename Add>
void report_one_sided(Bench& bench, const std::string& prefix, Get get, Add add) {
    std::array<std::byte, 8> got{};
    const double get_seconds = bench.seconds_per_step([&] {
        if (bench.is_first()) get(got);
    });
    Bench::require(!bench.is_first() || std::equal(got.begin(), got.end(), bench.out.begin()),
                   "get payload");
    bench.report(prefix + "get", 8, get_seconds * 1e6, "us");

    std::uint64_t additions = 0;
    const double add_seconds = bench.seconds_per_step([&] {
        if (bench.is_first()) Bench::require(add() == additions++, "fetch-and-add result");
    });
    bench.report(prefix + "fetch_add", 8, add_seconds * 1e6, "us");
}

}  // namespace ferry::bench
