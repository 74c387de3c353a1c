// Tries routes side by side, each as far as the peer's proof, and makes no link of any. It waits,
// on the caller's thread, and shares nothing with the switchboard.
#pragma once

#include "framework/wireup/switchboard.hpp"

namespace ferry::wireup {

struct Probe {
    [[nodiscard]] bool works() const noexcept { return source.has_value(); }

    const Record* peer;
    Route route;  ///< It becomes narrow if large packets are dropped.
    Outcome outcome{};
    unsigned hang_ups = 0;
    std::optional<Address> source{};
};

/// Once one route to an address has worked, the others to it are left as they are.
void survey(std::span<Probe> probes, const Switchboard::Settings& settings, Time deadline);

}  // namespace ferry::wireup
