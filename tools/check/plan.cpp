#include "plan.hpp"

#include <set>

namespace ferry::checkup {
namespace {

using Pair = std::pair<std::size_t, std::size_t>;

// Working paths that share no interface, for hosts that both use the component. A
// narrow path takes seconds to connect, so it is tried only where there is no other.
std::vector<const Path*> paths_to_try(const Facts& facts, const Transport& component) {
    std::vector<const Path*> chosen;
    std::map<Pair, std::set<std::pair<std::size_t, std::string>>> used;  // Hosts' interfaces.
    for (const ferry_path_state state : {FERRY_PATH_WORKS, FERRY_PATH_NARROW}) {
        for (const Path& path : facts.paths) {
            const Host& from = facts.hosts[path.from];
            const Host& to = facts.hosts[path.to];
            if (path.state != state || !from.uses(component.name) || !to.uses(component.name))
                continue;
            auto& nics = used[std::minmax(path.from, path.to)];
            if (!nics.empty() && (state == FERRY_PATH_NARROW || component.kind == "fabric"))
                continue;
            const std::pair here(path.from, from.nic_with(path.source).device);
            const std::pair there(path.to, to.nic_with(path.address).device);
            if (nics.contains(here) || nics.contains(there)) continue;
            nics.insert({here, there});
            chosen.push_back(&path);
        }
    }
    return chosen;
}

// Pairs whose numbers have the same sum share no host.
void add_bouts(Round& round, const Path& path, std::size_t hosts, bool is_pinned) {
    const auto add = [&](std::size_t from, std::size_t to, const std::string& address) {
        const Link link{from, to, round.component, is_pinned ? path.network : "",
                        is_pinned ? address : ""};
        round.bouts.push_back({link, 2 * ((from + to) % hosts) + (from > to ? 1 : 0)});
    };
    add(path.from, path.to, path.address);
    add(path.to, path.from, path.source);
}

// Numbers the slots that are in use from 0, and puts the bouts in their order.
void close_gaps(Round& round) {
    std::ranges::stable_sort(round.bouts, {}, &Round::Bout::slot);
    std::size_t last = SIZE_MAX;
    for (Round::Bout& bout : round.bouts) {
        if (std::exchange(last, bout.slot) != bout.slot) ++round.slots;
        bout.slot = round.slots - 1;
    }
}

void add_rounds(std::vector<Round>& rounds, const Facts& facts, const Transport& component) {
    const bool is_pinned = component.kind == "sockets";
    for (const Path* path : paths_to_try(facts, component)) {
        const auto fits = [&](const Round& round) {
            const auto allows = [&](std::size_t host, const std::string& address) {
                return !round.addresses.contains(host) || round.addresses.at(host) == address;
            };
            return round.component == component.name && allows(path->from, path->source) &&
                   allows(path->to, path->address);
        };
        auto round = std::ranges::find_if(rounds, fits);
        if (round == rounds.end()) round = rounds.insert(round, {component.name});
        if (is_pinned)
            round->addresses.insert({{path->from, path->source}, {path->to, path->address}});
        add_bouts(*round, *path, facts.hosts.size(), is_pinned);
    }
}

}  // namespace

std::vector<Round> plan_rounds(const Facts& facts) {
    std::vector<Round> rounds(1);
    std::set<std::string> planned;
    for (std::size_t host = 0; host < facts.hosts.size(); ++host) {
        if (!facts.hosts[host].has_opened) continue;
        if (facts.hosts[host].ranks.size() > 1) rounds[0].bouts.push_back({{host, host}, 0});
        for (const Transport& component : facts.hosts[host].components) {
            if (component.leaves_host() && planned.insert(component.name).second)
                add_rounds(rounds, facts, component);
        }
    }
    std::erase_if(rounds, [](const Round& round) { return round.bouts.empty(); });
    std::ranges::for_each(rounds, close_gaps);
    return rounds;
}

}  // namespace ferry::checkup
