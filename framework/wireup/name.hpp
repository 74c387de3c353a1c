// What every part of wire-up shares: the name of a peer, and the clock.
#pragma once

#include <chrono>
#include <compare>
#include <cstdint>
#include <string>

namespace ferry::wireup {

/// As in PMIx.
inline constexpr std::size_t longest_job_name = 255;

struct Name {
    std::string job;
    std::uint32_t rank = 0;

    auto operator<=>(const Name&) const = default;
};

using Clock = std::chrono::steady_clock;
using Time = Clock::time_point;
using Duration = Clock::duration;

inline constexpr Time never = Time::max();

/// Of a connection, as the kernel has measured it. Zero within a host.
struct RoundTrip {
    Duration least{};  ///< With nothing queued on the way.
    Duration recent{};
};

/// Counts the links between two peers, from 1. Both ends know a link by the same number.
using Generation = std::uint32_t;

/// A place in the list of rails between two peers, so a lower number is a better rail.
using RailNumber = std::uint8_t;
inline constexpr RailNumber no_rail = UINT8_MAX;
inline constexpr std::size_t most_rails = 8;

/// A lane is an extra link, for large transfers. Lanes have a count of their own.
struct LaneName {
    RailNumber rail;
    Generation number;
};

}  // namespace ferry::wireup
