// Tries routes side by side, each as far as the peer's proof, and makes no link of any. It waits,
// on the caller's thread, and shares nothing with the switchboard.
#pragma once

#include "framework/wireup/connection_manager.hpp"

namespace ferry::wireup {

struct Probe {
    [[nodiscard]] bool works() const noexcept { return source.has_value(); }

    const net::Record* peer;
    net::Route route;  ///< It becomes narrow if large packets are dropped.
    Outcome outcome{};
    unsigned hang_ups = 0;
    std::optional<net::Address> source{};
};

/// Once one route to an address has worked, the others to it are left as they are.
void survey(std::span<Probe> probes, const ConnectionManager::Settings& settings, Time deadline);

}  // namespace ferry::wireup
