// The connection manager's settings, which are fixed when the context opens. Any thread.
#pragma once

#include "framework/net/routes.hpp"

namespace ferry::wireup {

/// btl_base_connect_timeout and btl_base_outage_timeout, and the times that follow from them.
struct Timeouts {
    /// For one attempt, or one step of a handshake: three fit into the connect timeout.
    [[nodiscard]] Duration attempt() const noexcept { return connect / 3; }
    /// The same on a path with this round trip. It allows for slow start and a lost packet.
    [[nodiscard]] Duration step(Duration round_trip) const noexcept {
        return std::max(attempt(), 8 * round_trip);
    }

    Duration connect;
    Duration outage = std::chrono::seconds(900);
};

struct CmSettings {
    net::ModexRecord self;
    std::vector<net::Transport> transports;  ///< Highest priority first.
    std::vector<net::Nic> nics;
    Timeouts timeouts;
    bool strict_source = false;
    std::uint32_t seed = 1;
    bool has_modex = true;  ///< Without one, peers introduce themselves.
};

}  // namespace ferry::wireup
