// Probes routes in parallel until the peer is authenticated, and makes no link. It blocks the
// calling thread, and shares no state with the connection manager.
#pragma once

#include "framework/wireup/connection_manager.hpp"

namespace ferry::wireup {

struct PathProbe {
    [[nodiscard]] bool works() const noexcept { return source.has_value(); }

    const net::Record* peer;
    net::Route route;  ///< It becomes narrow if large packets are dropped.
    Outcome outcome{};
    unsigned hang_ups = 0;
    std::optional<net::Address> source{};
};

/// Once one route to an address has worked, the others to it are left as they are.
void survey(std::span<PathProbe> probes, const ConnectionManager::Settings& settings,
            Time deadline);

}  // namespace ferry::wireup
