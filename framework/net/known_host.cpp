#include "framework/net/known_host.hpp"

#include <algorithm>

namespace ferry::net {
namespace {

// A rail is nearer if it halves the round trip and saves this much more. Less is the noise of one
// handshake, and would have ranks on a healthy LAN measure every rail.
constexpr Duration min_gain = std::chrono::microseconds(200);

}  // namespace

void KnownHost::measured(const Address& address, Duration round_trip) {
    Duration& least = round_trips_.try_emplace(address, round_trip).first->second;
    least = std::min(least, round_trip);
}

std::optional<bool> KnownHost::is_nearer(const Rail& rail, const Rail& other) const {
    const bool speeds_decide = rail.fabric || (rail.speed() != 0 && other.speed() > rail.speed());
    const auto far = round_trips_.find(other.theirs.address);
    if (speeds_decide || far == round_trips_.end() || far->second <= min_gain) return false;
    const auto near = round_trips_.find(rail.theirs.address);
    if (near == round_trips_.end()) return std::nullopt;
    return 2 * near->second + min_gain < far->second;
}

void KnownHost::reorder(std::span<Route> routes, const std::vector<Rail>& rails) const {
    const auto last = std::ranges::find(routes, last_link_, &Route::address);
    if (last != routes.end() && last != routes.begin())
        std::rotate(routes.begin() + 1, last, last + 1);
    std::stable_partition(routes.begin(), routes.end(), [&](const Route& route) {
        return route.rail == no_rail || std::ranges::none_of(rails, [&](const Rail& each) {
                   return is_nearer(each, rails[route.rail]).value_or(false);
               });
    });
}

}  // namespace ferry::net
