// Chooses the protocol for large payloads. Which is fastest depends on the machine, on where the
// two ranks run and on whether the data was just written, so it times the transfers themselves. It
// does no I/O and reads no clock. Needs the worker's lock.
#pragma once

#include <array>
#include <ferry/component.hpp>

#include "framework/base/clock.hpp"

namespace ferry::rma {

enum class Protocol : std::uint8_t {
    single_copy,  ///< Cross-memory attach within a host, and a zero-copy send over a socket.
    copy_in_out,
    non_temporal,  ///< Copy-in/copy-out with non-temporal stores, only within a host.
};

class ProtocolTuner {
public:
    struct Measurement {
        Time begun;
        Protocol protocol;
        float weight = 1;  ///< Above 1 for a transfer with costs that its time does not show.
    };

    /// Call once for each transfer.
    [[nodiscard]] Measurement begin(RmaTransport::Direction direction, std::uint64_t length,
                                    Time now, bool is_within_host) noexcept;
    void finish(RmaTransport::Direction direction, std::uint64_t length, Measurement measurement,
                Time now) noexcept;

private:
    /// The state for transfers of one direction and similar length. The fastest protocol runs for
    /// `run` samples, and then another has a trial of one. Each time the fastest is confirmed, its
    /// run grows. So an outlier is soon corrected, and a clear result costs little to recheck.
    struct SizeClass {
        void end_sample(unsigned protocols) noexcept;

        Protocol best = Protocol::single_copy;
        Protocol running = Protocol::single_copy;
        Protocol last_tried = Protocol::single_copy;
        std::uint8_t run = 1;
        std::uint8_t samples = 0;
        std::uint16_t begun_in_trial = 0;
        std::uint16_t transfers = 0;
        std::uint64_t bytes = 0;
        Duration time{};
        double best_cost = 0;
    };

    SizeClass& size_class_for(RmaTransport::Direction direction, std::uint64_t length) noexcept;

    std::array<std::array<SizeClass, 8>, 2> size_classes_{};
    unsigned protocols_ = 2;  // How many of them the link has.
    Time last_finish_{};
};

}  // namespace ferry::rma
