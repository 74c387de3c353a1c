#include "summary.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <tuple>

namespace ferry::report {
namespace {

// Allows for the hosts' clocks, and for ranks that notice a fault one after the other.
constexpr double slack = 1;

using Link = std::pair<End, End>;  // The lesser end comes first.

/// What all the ranks have logged of one outage of one link.
struct Incident {
    Link link;
    Outage outage;
    std::vector<const Entry*> entries;
};

// A break with no resume may be the peer's death, unless the link had gone silent.
bool tells_of_outage(const Entry& entry) {
    const bool is_of_link = !entry.peer_host.empty() && !entry.address.empty();
    if (entry.event == "break") return is_of_link && entry.is_stall;
    return is_of_link && (entry.event == "resume" || entry.event == "link_lost" ||
                          entry.event == "link_returned" || entry.event == "refusal");
}

End own_end(const Entry& entry) {
    return {entry.host, entry.address};
}

Outage outage_of(const Entry& entry) {
    return {entry.time - (entry.count > 1 ? 0 : entry.seconds), entry.time};
}

bool overlap(const Outage& a, const Outage& b) {
    return a.start <= b.end + slack && b.start <= a.end + slack;
}

void note_time(Faults& faults, const Entry& entry) {
    const double start = outage_of(entry).start;
    faults.first = faults.last == 0 ? start : std::min(faults.first, start);
    faults.last = std::max(faults.last, entry.time);
    faults.jobs.insert(entry.job);
}

std::vector<Incident> find_incidents(const std::vector<Entry>& entries) {
    std::vector<Incident> each;
    for (const Entry& entry : entries) {
        if (!tells_of_outage(entry)) continue;
        const End ours = own_end(entry);
        const End theirs{entry.peer_host, entry.peer_address};
        each.push_back({std::minmax(ours, theirs), outage_of(entry), {&entry}});
    }
    std::ranges::sort(each, {},
                      [](const Incident& one) { return std::tie(one.link, one.outage.start); });
    std::vector<Incident> merged;
    for (Incident& next : each) {
        if (merged.empty() || merged.back().link != next.link ||
            !overlap(merged.back().outage, next.outage)) {
            merged.push_back(std::move(next));
        } else {
            merged.back().outage.end = std::max(merged.back().outage.end, next.outage.end);
            merged.back().entries.push_back(next.entries.front());
        }
    }
    return merged;
}

/// Decides which end of a link is to blame for an incident.
class Blame {
public:
    explicit Blame(const std::vector<Incident>& incidents) {
        for (const Incident& incident : incidents) {
            for (const auto& [end, other] :
                 {incident.link, Link(incident.link.second, incident.link.first)}) {
                ends_[end].starts.push_back(incident.outage.start);
                ends_[end].partners.insert(other);
            }
        }
        for (auto& [end, known] : ends_) std::ranges::sort(known.starts);
    }

    [[nodiscard]] std::vector<End> for_incident(const Incident& incident) const {
        const auto& [one, other] = incident.link;
        const auto order = evidence(one, incident) <=> evidence(other, incident);
        return order > 0   ? std::vector{one}
               : order < 0 ? std::vector{other}
                           : std::vector{one, other};
    }

private:
    struct Known {
        std::vector<double> starts;
        std::set<End> partners;
    };

    // That it had no carrier, then how many of its links failed at the time, and then how many ever
    // have.
    [[nodiscard]] std::tuple<bool, std::ptrdiff_t, std::size_t> evidence(
        const End& end, const Incident& incident) const {
        // Ranks may take this long to notice the same fault.
        constexpr double at_the_time = 5;
        const Known& known = ends_.at(end);
        const auto lacked_carrier = [&](const Entry* entry) {
            return entry->has_no_carrier && own_end(*entry) == end;
        };
        return {std::ranges::any_of(incident.entries, lacked_carrier),
                std::ranges::upper_bound(known.starts, incident.outage.end + at_the_time) -
                    std::ranges::lower_bound(known.starts, incident.outage.start - at_the_time),
                known.partners.size()};
    }

    std::map<End, Known> ends_;
};

// Each rank has summed the same flaps, so in each job the highest of their sums counts.
void add_sums(Faults& faults, const std::vector<const Entry*>& entries) {
    using Sum = std::pair<std::uint64_t, double>;
    std::map<std::tuple<std::string, std::uint64_t, std::string>, Sum> by_rank;
    for (const Entry* entry : entries) {
        if (entry->count <= 1) continue;
        Sum& sum = by_rank[{entry->job, entry->rank, entry->event}];
        sum = {sum.first + entry->count - 1, sum.second + entry->seconds};
    }
    std::map<std::string, Sum> by_job;
    for (const auto& [key, sum] : by_rank) {
        Sum& highest = by_job[std::get<0>(key)];
        highest = {std::max(highest.first, sum.first), std::max(highest.second, sum.second)};
    }
    for (const auto& [job, sum] : by_job) {
        faults.summed_count += sum.first;
        faults.summed_seconds += sum.second;
    }
}

// Returns their entries.
std::vector<const Entry*> add_incidents(Faults& faults, std::vector<const Incident*> incidents) {
    std::ranges::sort(incidents, {}, [](const Incident* each) { return each->outage.start; });
    std::vector<const Entry*> entries;
    for (const Incident* incident : incidents) {
        if (faults.outages.empty() || !overlap(faults.outages.back(), incident->outage))
            faults.outages.push_back(incident->outage);
        faults.outages.back().end = std::max(faults.outages.back().end, incident->outage.end);
        entries.insert(entries.end(), incident->entries.begin(), incident->entries.end());
    }
    for (const Entry* entry : entries) note_time(faults, *entry);
    add_sums(faults, entries);
    return entries;
}

std::string commonest_cause(const std::vector<const Entry*>& entries) {
    std::map<std::string, std::size_t> counts;
    for (const Entry* entry : entries) ++counts[entry->cause];
    return std::ranges::max_element(counts, {}, [](const auto& each) { return each.second; })
        ->first;
}

void count_other_events(std::map<std::string, HostFaults>& hosts,
                        const std::vector<Entry>& entries) {
    std::set<std::tuple<std::string, std::string, std::optional<std::uint64_t>>> lost_ranks;
    std::set<std::pair<std::string, std::string>> fallbacks;
    for (const Entry& entry : entries) {
        const bool is_lost_peer = entry.event == "peer_lost" && !entry.peer_host.empty();
        const bool is_refusal = entry.event == "refusal" && !tells_of_outage(entry);
        if (!is_lost_peer && !is_refusal && entry.event != "fallback") continue;
        HostFaults& host = hosts[is_lost_peer ? entry.peer_host : entry.host];
        note_time(host, entry);
        if (is_lost_peer) {
            host.lost_ranks +=
                lost_ranks.emplace(entry.peer_host, entry.job, entry.peer).second ? 1U : 0U;
        } else if (is_refusal) {
            host.refusals += entry.count;
        } else {
            host.fallbacks += fallbacks.emplace(entry.host, entry.job).second ? 1U : 0U;
        }
    }
}

}  // namespace

double Faults::seconds() const noexcept {
    return std::accumulate(
        outages.begin(), outages.end(), summed_seconds,
        [](double sum, const Outage& each) { return sum + each.end - each.start; });
}

Summary::Summary(const std::vector<Entry>& entries) {
    std::map<End, std::string> interfaces;
    for (const Entry& entry : entries) {
        note_time(all, entry);
        if (!entry.interface.empty()) interfaces[own_end(entry)] = entry.interface;
    }
    const std::vector<Incident> incidents = find_incidents(entries);
    const Blame blame(incidents);
    std::map<std::vector<End>, std::vector<const Incident*>> by_link;
    std::map<std::string, std::vector<const Incident*>> by_host;
    for (const Incident& incident : incidents) {
        const std::vector<End> ends = blame.for_incident(incident);
        by_link[ends].push_back(&incident);
        by_host[ends.front().host].push_back(&incident);
        if (ends.back().host != ends.front().host) by_host[ends.back().host].push_back(&incident);
    }

    for (const auto& [ends, own] : by_link) {
        LinkFaults& link = links.emplace_back();
        link.cause = commonest_cause(add_incidents(link, own));
        for (const End& end : ends) link.ends.push_back({end.host, end.address, interfaces[end]});
    }
    std::map<std::string, HostFaults> by_name;
    for (const auto& [host, own] : by_host) add_incidents(by_name[host], own);
    count_other_events(by_name, entries);
    for (auto& [name, host] : by_name) hosts.emplace_back(std::move(host)).host = name;

    std::ranges::stable_sort(links, std::greater(), [](const LinkFaults& each) {
        return std::pair(each.count(), each.seconds());
    });
    std::ranges::stable_sort(hosts, std::greater(), [](const HostFaults& each) {
        return std::tuple(each.count() + each.lost_ranks + each.fallbacks, each.seconds(),
                          each.refusals);
    });
}

}  // namespace ferry::report
