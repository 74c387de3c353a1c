// The names of peers, links, rails and lanes, which wire-up and the data path share.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <map>
#include <string>
#include <system_error>

#include "framework/base/clock.hpp"

namespace ferry {

/// As in PMIx.
inline constexpr std::size_t longest_job_name = 255;

struct Name {
    /// A context that has no modex is a job of its own, whose name begins with this.
    static constexpr char no_modex_prefix = '@';

    [[nodiscard]] bool has_no_modex() const noexcept { return job.starts_with(no_modex_prefix); }

    std::string job;
    std::uint32_t rank = 0;

    auto operator<=>(const Name&) const = default;
};

/// The jobs whose ranks may be peers.
class JobTable {
public:
    void add(const std::string& job, std::uint32_t size) {
        sizes_[job] = std::max(sizes_[job], size);
    }
    [[nodiscard]] bool contains(const Name& name) const {
        const auto job = sizes_.find(name.job);
        return job != sizes_.end() && name.rank < job->second;
    }

private:
    std::map<std::string, std::uint32_t> sizes_;
};

/// Counts the links between two peers, from 1. Both ends know a link by the same number.
using Generation = std::uint32_t;

/// An index into the sorted list of rails between two peers, so a lower number is a better rail.
using RailNumber = std::uint8_t;
inline constexpr RailNumber no_rail = UINT8_MAX;
inline constexpr std::size_t max_rails = 8;
/// A rail with less than this fraction of the best one's bandwidth is too slow to matter.
inline constexpr double min_rail_bandwidth_ratio = 1.0 / 16;
/// A set of rails, with a bit for each.
using RailMask = std::uint8_t;

constexpr RailMask mask_of(RailNumber rail) noexcept {
    return RailMask(1U << rail);
}

/// The rails to one peer.
struct RailSet {
    std::size_t count = 0;
    RailNumber main = no_rail;  ///< The one that the session is on.
    /// The rails from this one on are pairs of a fabric's ports, and those before it pairs of NICs.
    RailNumber first_on_fabric = no_rail;
    RailMask for_striping = 0;  ///< Those of the session's kind, if it can use any besides its own.
    /// What every rank of this host calls each rail. 0 for one whose driver says it is too slow.
    std::array<std::uint64_t, max_rails> ids{};
};

/// A lane is an extra link for large transfers. Lanes are numbered separately from the main link.
struct LaneName {
    RailNumber rail;
    Generation number;
};

/// Why a link has stopped.
struct LinkBreak {
    std::error_code error;
    /// False if nothing came over the link, or it stalled with nothing delivered.
    bool worked;
};

/// Whether a link or a dial that ended with this error met silence, and was not reset or refused.
inline bool is_stall(std::error_code error) noexcept {
    return error == std::errc::timed_out || error == std::errc::host_unreachable ||
           error == std::errc::network_unreachable;
}

}  // namespace ferry
