// Which of a link's two ways of moving a large payload is the quicker. That depends on the machine,
// on where the two ranks run and on whether the bytes are fresh, so the transfers themselves are
// timed. It does no I/O and reads no clock.
#pragma once

#include <array>
#include <ferry/component.hpp>

#include "framework/base/name.hpp"

namespace ferry::rma {

/// In chunks as large as the link takes, or in its rival chunks.
enum class Protocol : std::uint8_t { single_copy, copy_in_out };

class ProtocolTuner {
public:
    struct Entry {
        Protocol protocol;
        Time begun;
    };

    [[nodiscard]] Entry begin(RmaTransport::Direction direction, std::uint64_t length,
                              Time now) noexcept {
        return {size_class_for(direction, length).running, now};
    }
    void finish(RmaTransport::Direction direction, std::uint64_t length, Entry entry,
                Time now) noexcept;

private:
    /// For transfers of one direction and about one length. The leader runs for some spells, and
    /// then the other for one. Each win in a row lengthens the leader's run, so a freak result
    /// is soon undone, and a clear one costs little to confirm.
    struct SizeClass {
        void end_sample() noexcept;

        Protocol leader = Protocol::single_copy;
        Protocol running = Protocol::single_copy;
        std::uint8_t run = 1;
        std::uint8_t samples = 0;
        std::uint32_t transfers = 0;
        std::uint64_t bytes = 0;
        Duration time{};
        double leaders_cost = 0;
    };

    SizeClass& size_class_for(RmaTransport::Direction direction, std::uint64_t length) noexcept;

    std::array<std::array<SizeClass, 8>, 2> size_classes_{};
    Time last_finish_{};
};

}  // namespace ferry::rma
