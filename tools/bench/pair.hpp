// Two ranks that time steps together. Each figure is the median of several batches, each long
// enough for the clock not to matter.
#pragma once

#include <ferry/ferry.hpp>

#include <algorithm>
#include <array>

namespace ferry::bench {

class Pair {
public:
    static constexpr std::size_t largest = std::size_t{4} << 20;
    static constexpr Tag first_free_tag = 1;

    explicit Pair(const Options& options);

    [[nodiscard]] bool is_first() const noexcept { return first_; }

    /// Polls and never sleeps, as an MPI library does.
    template <typename Condition>
    void spin_until(Condition holds) {
        while (!holds()) {
            context.progress();
            if (ended_ != FERRY_DONE && !holds()) throw Error(ended_);
        }
    }
    void send(Tag tag, Bytes bytes) {
        Status status = FERRY_AGAIN;
        while ((status = peer.send(tag, bytes)) == FERRY_AGAIN) context.progress();
        check(status);
    }
    /// Returns the other rank's value. Neither rank returns before both have called.
    double exchange(double value);

    template <typename Step>
    double seconds_per_step(Step step) {
        long repeats = 1;
        timed(step, 2);
        while (timed(step, repeats) < batch_seconds) repeats *= 2;
        return median([&] { return timed(step, repeats) / double(repeats); });
    }
    template <typename Sample>
    static double median(Sample sample) {
        std::array<double, batches> samples{};
        std::generate(samples.begin(), samples.end(), sample);
        std::sort(samples.begin(), samples.end());
        return samples[batches / 2];
    }

    void report(std::string_view name, std::size_t bytes, double value,
                std::string_view unit) const;
    /// The second rank must hold the first `bytes` of `out` in `in`, which is then cleared.
    void check_received(std::size_t bytes);

    std::vector<std::byte> out;
    std::vector<std::byte> in;
    Context context;
    Endpoint peer;

private:
    static constexpr std::size_t batches = 7;
    static constexpr double batch_seconds = 0.04;

    // The first rank's time counts for both.
    template <typename Step>
    double timed(Step& step, long repeats) {
        exchange(0);
        const auto start = std::chrono::steady_clock::now();
        for (long i = 0; i < repeats; ++i) step();
        const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
        const double theirs = exchange(elapsed.count());
        return first_ ? elapsed.count() : theirs;
    }

    bool first_;
    std::vector<double> exchanged_;
    Status ended_ = FERRY_DONE;
};

void point_to_point(Pair& pair);

}  // namespace ferry::bench
