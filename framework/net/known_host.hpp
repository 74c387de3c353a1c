// What has been learnt of a host from any of its ranks, for the sake of the others. No I/O.
#pragma once

#include <map>

#include "framework/net/routes.hpp"

namespace ferry::net {

class KnownHost {
public:
    /// A handshake has passed between here and this address of the host's.
    void measured(const Address& address, Duration round_trip);
    void linked_at(const Address& address) { last_link_ = address; }
    [[nodiscard]] const std::optional<Address>& last_link() const noexcept { return last_link_; }

    /// Whether messages should take `rail` rather than `other`, for their round trips. That decides
    /// only where the drivers' speeds do not. Nothing if it depends on a rail that is unmeasured.
    [[nodiscard]] std::optional<bool> is_nearer(const Rail& rail, const Rail& other) const;
    /// Among one carrier's routes, puts the rails that are known to be far last, and the address
    /// that last worked no lower than second.
    void reorder(std::span<Route> routes, const std::vector<Rail>& rails) const;

private:
    std::map<Address, Duration> round_trips_;  // The least that has been seen.
    std::optional<Address> last_link_;
};

}  // namespace ferry::net
