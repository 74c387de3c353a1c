// Finds the links and hosts that fail. Many ranks on both hosts log the same outage, so events that
// overlap in time count as one, which is then laid to the end of the link that is the likelier
// cause.
#pragma once

#include <compare>
#include <set>

#include "entries.hpp"

namespace ferry::report {

/// One end of a link: a host's NIC or RDMA port.
struct End {
    auto operator<=>(const End&) const = default;

    std::string host;
    std::string address;
    std::string interface {};  ///< Empty unless that host has logged something of it.
};

struct Outage {
    double start;
    double end;
};

struct Faults {
    [[nodiscard]] std::uint64_t count() const noexcept { return outages.size() + summed_count; }
    [[nodiscard]] double seconds() const noexcept;

    std::vector<Outage> outages;  ///< In order, and apart from each other.
    /// Of those that were logged only as sums, and so have no times of their own.
    std::uint64_t summed_count = 0;
    double summed_seconds = 0;
    double first = 0;  ///< These two are 0 while there has been nothing.
    double last = 0;
    std::set<std::string> jobs;
};

struct LinkFaults : Faults {
    std::vector<End> ends;  ///< The one that is to blame, or both if that cannot be told.
    std::string cause;      ///< The one that was logged most often.
};

struct HostFaults : Faults {
    std::string host;
    std::uint64_t lost_ranks = 0;  ///< That ran on it.
    std::uint64_t fallbacks = 0;   ///< Jobs in which it has left RDMA for tcp.
    std::uint64_t refusals = 0;    ///< Connections that it has turned away.
};

struct Summary {
    explicit Summary(const std::vector<Entry>& entries);

    Faults all;  ///< Only its times and jobs are set.
    // Worst first.
    std::vector<LinkFaults> links;
    std::vector<HostFaults> hosts;
};

}  // namespace ferry::report
