// Two ranks that time steps together. Each figure is the median of several batches, each long
// enough for the clock not to matter.
#pragma once

#include <ferry/ferry.hpp>

#include <algorithm>
#include <array>
#include <cstring>
#include <deque>

namespace ferry::bench {

/// In seconds. The ranks of one host read the same clock.
inline double now() {
    return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch())
        .count();
}

class Pair {
public:
    static constexpr std::size_t largest = std::size_t{4} << 20;
    static constexpr Tag first_free_tag = 1;

    explicit Pair(const Options& options);
    Status close();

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
    template <typename Value>
    Value exchange(const Value& value) {
        send(exchange_tag, bytes_of(value));
        spin_until([this] { return !exchanged_.empty(); });
        Value theirs;
        std::memcpy(&theirs, exchanged_.front().data(), sizeof theirs);
        exchanged_.pop_front();
        return theirs;
    }
    void barrier() { exchange(0); }
    void finish(const Request& request) {
        spin_until([&] { return request.finished(); });
        check(request.status());
    }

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
    Key peer_in{};  ///< The key to the other rank's `in`.

private:
    static constexpr Tag exchange_tag = 0;
    static constexpr std::size_t batches = 7;
    static constexpr double batch_seconds = 0.04;

    // The first rank's time counts for both.
    template <typename Step>
    double timed(Step& step, long repeats) {
        barrier();
        const double start = now();
        for (long i = 0; i < repeats; ++i) step();
        const double elapsed = now() - start;
        const double theirs = exchange(elapsed);
        return first_ ? elapsed : theirs;
    }

    bool first_;
    Region in_region_;
    std::deque<std::vector<std::byte>> exchanged_;
    Status ended_ = FERRY_DONE;
};

void point_to_point(Pair& pair);
void one_sided(Pair& pair);
void overlap(Pair& pair);
void idle(Pair& pair);

}  // namespace ferry::bench
