// Which of a link's two ways of moving a large payload is the quicker. That depends on the machine,
// on where the two ranks run and on whether the bytes are fresh, so the transfers themselves are
// timed. It does no I/O and reads no clock.
#pragma once

#include <array>
#include <ferry/component.hpp>

#include "framework/wireup/name.hpp"

namespace ferry::session {

/// In chunks as large as the link takes, or in its rival chunks.
enum class Way : std::uint8_t { usual, rival };

class Contest {
public:
    struct Entry {
        Way way;
        wireup::Time begun;
    };

    [[nodiscard]] Entry begin(Transfers::Direction direction, std::uint64_t length,
                              wireup::Time now) noexcept {
        return {heat_for(direction, length).running, now};
    }
    void finish(Transfers::Direction direction, std::uint64_t length, Entry entry,
                wireup::Time now) noexcept;

private:
    /// For transfers of one direction and about one length. The leader runs for some spells, and
    /// then the other for one. Each win in a row lengthens the leader's run, so a freak result
    /// is soon undone, and a clear one costs little to confirm.
    struct Heat {
        void end_spell() noexcept;

        Way leader = Way::usual;
        Way running = Way::usual;
        std::uint8_t run = 1;
        std::uint8_t spells = 0;
        std::uint32_t transfers = 0;
        std::uint64_t bytes = 0;
        wireup::Duration time{};
        double leaders_cost = 0;
    };

    Heat& heat_for(Transfers::Direction direction, std::uint64_t length) noexcept;

    std::array<std::array<Heat, 8>, 2> heats_{};
    wireup::Time last_finish_{};
};

}  // namespace ferry::session
