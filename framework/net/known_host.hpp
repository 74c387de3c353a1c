// Round trips to a remote host, and the address that last worked there. What is learnt from one of
// its ranks serves the others. It does no I/O, and runs on the progress thread.
#pragma once

#include <map>

#include "framework/net/routes.hpp"

namespace ferry::net {

class KnownHost {
public:
    /// Records the round trip of a handshake with this address of the host.
    void measured(const Address& address, Duration round_trip);
    void linked_at(const Address& address) { last_link_ = address; }
    [[nodiscard]] const std::optional<Address>& last_link() const noexcept { return last_link_; }

    /// Whether `rail` has a clearly shorter round trip than `other`. It is false where the drivers'
    /// link speeds decide, and nullopt if `rail` must be measured first.
    [[nodiscard]] std::optional<bool> is_nearer(const Rail& rail, const Rail& other) const;
    /// Among one transport's routes, puts the rails that are known to have long round trips last,
    /// and the address that last worked no lower than second.
    void reorder(std::span<Route> routes, const std::vector<Rail>& rails) const;

private:
    std::map<Address, Duration> round_trips_;  // The least that has been seen.
    std::optional<Address> last_link_;
};

}  // namespace ferry::net
