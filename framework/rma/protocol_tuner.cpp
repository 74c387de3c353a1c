#include "framework/rma/protocol_tuner.hpp"

#include <algorithm>
#include <bit>

namespace ferry::rma {
namespace {

// A sample needs at least this many transfers and bytes. Transfers finish in batches, so a smaller
// sample would measure noise.
constexpr std::uint32_t transfers_per_sample = 6;
constexpr std::uint64_t bytes_per_sample = std::uint64_t{4} << 20;
// The first transfers of a sample find the caches as the other protocol left them.
constexpr std::uint32_t untimed_transfers = 2;
// The slower protocols get at least one sample in this many. A longer run would waste less time on
// them, and notice a change later.
constexpr int longest_run = 128;
// A trial that is left short, as by failed transfers, gets more after this many.
constexpr std::uint32_t trial_retry_interval = 512;
constexpr std::uint64_t first_size_class = std::uint64_t{64} * 1024;

}  // namespace

// Many transfers may begin before any finishes, and a trial needs only a sample's worth of them.
ProtocolTuner::Measurement ProtocolTuner::begin(RmaTransport::Direction direction,
                                                std::uint64_t length, Time now,
                                                bool is_within_host) noexcept {
    SizeClass& size_class = size_class_for(direction, length);
    protocols_ = is_within_host ? 3 : 2;
    if (size_class.running == size_class.best) return {now, size_class.best};
    const std::uint64_t needed = std::max<std::uint64_t>(
        transfers_per_sample, untimed_transfers + 1 + bytes_per_sample / length);
    const bool is_needed = size_class.begun_in_trial++ % trial_retry_interval < needed;
    return {now, is_needed ? size_class.running : size_class.best};
}

// Concurrent transfers are served one after another, so each is timed from the end of the last.
void ProtocolTuner::finish(RmaTransport::Direction direction, std::uint64_t length,
                           Measurement measurement, Time now) noexcept {
    const Time from = std::max(measurement.begun, std::exchange(last_finish_, now));
    SizeClass& size_class = size_class_for(direction, length);
    if (measurement.protocol != size_class.running || ++size_class.transfers <= untimed_transfers)
        return;
    size_class.bytes += length;
    size_class.time += std::chrono::duration_cast<Duration>((now - from) * measurement.weight);
    if (size_class.transfers >= transfers_per_sample && size_class.bytes >= bytes_per_sample)
        size_class.end_sample(protocols_);
}

void ProtocolTuner::SizeClass::end_sample(unsigned protocols) noexcept {
    const double cost = double(std::exchange(time, {}).count()) / double(std::exchange(bytes, 0));
    transfers = begun_in_trial = 0;
    if (running == best) {
        best_cost = samples == 0 ? cost : (best_cost + cost) / 2;
        if (++samples < run) return;
        do {
            running = last_tried = Protocol((unsigned(last_tried) + 1) % protocols);
        } while (running == best);
        return;
    }
    const bool is_faster = cost < best_cost;
    if (is_faster) best = running;
    running = best;
    run = std::uint8_t(is_faster ? 1 : std::min(4 * run, longest_run));
    samples = 0;
}

ProtocolTuner::SizeClass& ProtocolTuner::size_class_for(RmaTransport::Direction direction,
                                                        std::uint64_t length) noexcept {
    auto& by_length = size_classes_[std::size_t(direction)];
    const std::size_t doublings = std::bit_width((length - 1) / first_size_class);
    return by_length[std::min(doublings, by_length.size() - 1)];
}

}  // namespace ferry::rma
