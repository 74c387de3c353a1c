// Two ranks that time steps together, whatever joins them. Each figure is the median of several
// batches, each long enough for the clock not to matter.
#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <stdexcept>
#include <string>
#include <vector>

namespace ferry::bench {

inline constexpr std::size_t kib = 1024;
inline constexpr std::size_t mib = kib * kib;

/// In seconds. The ranks of one host read the same clock.
inline double now() {
    return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch())
        .count();
}

inline double percentile(std::vector<double> samples, std::size_t percent) {
    std::sort(samples.begin(), samples.end());
    return samples[samples.size() * percent / 100];
}

class Bench {
public:
    static constexpr std::size_t largest = 4 * mib;
    /// How many transfers a stream has under way before it waits for an answer.
    static constexpr std::size_t window = 64;
    static constexpr std::size_t batches = 9;

    Bench() { refill(); }
    Bench(const Bench&) = delete;
    Bench& operator=(const Bench&) = delete;
    virtual ~Bench() = default;

    [[nodiscard]] virtual bool is_first() const noexcept = 0;
    /// Returns the other rank's value. Neither rank returns before both have called.
    virtual double trade(double value) = 0;
    void barrier() { trade(0); }

    /// The first rank's time counts for both.
    template <typename Step>
    double timed(Step step, long repeats) {
        barrier();
        const double start = now();
        for (long i = 0; i < repeats; ++i) step();
        const double elapsed = now() - start;
        const double theirs = trade(elapsed);
        return is_first() ? elapsed : theirs;
    }
    template <typename Step>
    long repeats_for(Step step, double seconds) {
        long repeats = 1;
        timed(step, 2);
        while (timed(step, repeats) < seconds) repeats *= 2;
        return repeats;
    }
    template <typename Step>
    double seconds_per_step(Step step) {
        const long repeats = repeats_for(step, 0.02);
        return median([&] {
            timed(step, repeats / 4 + 1);  // The ranks may have been asleep.
            return timed(step, repeats) / double(repeats);
        });
    }
    /// `sample()` measures one batch, and returns a time.
    template <typename Sample>
    double median(Sample sample) {
        std::vector<double> samples(batches);
        for (double& each : samples) {
            before_batch();
            after_batch(each = sample());
        }
        return percentile(samples, 50);
    }
    virtual void before_batch() {}
    virtual void after_batch(double /*time*/) {}

    virtual void report(const std::string& name, std::size_t size, double value, const char* unit) {
        if (!is_first()) return;
        std::printf("%s_%zu %.4g %s\n", name.c_str(), size, value, unit);
        std::fflush(stdout);
    }
    static void require(bool holds, const char* what) {
        if (!holds) throw std::runtime_error(std::string("wrong ") + what);
    }
    /// The second rank must hold the first `size` bytes of `out` in `in`, which is then cleared.
    void check_received(std::size_t size) {
        require(is_first() || std::equal(in.data(), in.data() + size, out.data()), "payload");
        std::fill(in.begin(), in.end(), std::byte{});
        barrier();  // Nothing of the next row may land before the buffer is clear.
    }
    void refill() {
        for (std::size_t i = 0; i < largest; ++i) out[i] = std::byte(i * 31 + (i >> 12) + 1);
    }

    std::vector<std::byte> out = std::vector<std::byte>(largest);
    std::vector<std::byte> in = std::vector<std::byte>(largest);
};

}  // namespace ferry::bench
