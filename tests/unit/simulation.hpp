// Two ranks' real connection managers and sessions, joined by a network in memory. A seeded
// scheduler picks what happens next, moves bytes in pieces of any size, and jumps through time.
#pragma once

#include <deque>

#include "framework/session/session.hpp"
#include "framework/wireup/connection_manager.hpp"

namespace ferry::test {

struct Scenario {
    std::uint32_t seed = 1;
    std::array<std::uint64_t, 2> messages{};  ///< How many each rank sends.
    std::size_t packets = 0;                  ///< How many each rank posts, between its messages.
    std::size_t largest = 40;
    /// A connection is cut when the network has carried each of these numbers of bytes.
    std::vector<std::size_t> cuts{};
    bool repeat_hellos = false;
    /// The rank that no dial gets through to, if any.
    int firewalled = -1;
    /// The rank that publishes no address that the other can use, if any.
    int hidden = -1;
    std::size_t addresses = 1;
    unsigned suspends = 0;  ///< How often each rank asks for its link to be closed.
};

struct Outcome {
    std::array<std::uint64_t, 2> received{};
    std::uint64_t packets = 0;
    std::uint64_t wrong = 0;
    std::size_t carried = 0;
    std::size_t cuts = 0;
    std::size_t repeated_hellos = 0;
    std::size_t superfluous = 0;  ///< Connections that lost to another.
    std::size_t links = 0;        ///< The larger of the two ranks' counts.
    std::size_t suspensions = 0;
    Time last_delivery{};
    bool gave_up = false;
};

/// Runs until every message has arrived and the network is quiet, or a rank gives up.
Outcome simulate(const Scenario& scenario);

}  // namespace ferry::test
