// One round on one rank: makes its links, and measures each in its slot.
#pragma once

#include "plan.hpp"
#include "team.hpp"

namespace ferry::checkup {

using Clock = std::chrono::steady_clock;

/// All ranks call. Returns every host's links, after about `time` at most.
std::vector<Link> run_round(Team& team, const Facts& facts, const Round& round,
                            const Options& options, Clock::duration time);

}  // namespace ferry::checkup
