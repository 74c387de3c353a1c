#include "verdict.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <sstream>

#include "../text.hpp"
#include "causes.hpp"

namespace ferry::checkup {
namespace {

using State = Cell::State;

// The indented lines of ferry's messages have details of one host.
std::string first_lines(const std::string& messages) {
    std::istringstream lines(messages);
    std::string kept;
    for (std::string line; std::getline(lines, line);) kept += line.starts_with(' ') ? "" : line;
    return kept;
}

class Judge {
public:
    Judge(const Facts& facts, Verdict& verdict) : facts_(facts), verdict_(verdict) {
        for (const Path& path : facts.paths) paths_[{path.from, path.to}].push_back(&path);
        for (const Link& link : facts.links) links_[{link.from, link.to}].push_back(&link);
        for (const Host& host : facts.hosts) {
            std::set<std::string> own;
            for (const Nic& nic : host.nics) {
                if (nic.kind == "network" || nic.kind == "bridge") own.insert(nic.address);
            }
            for (const std::string& address : own) ++holders_[address];
            full_job_ += std::max<std::uint64_t>(host.cores, host.ranks.size());
        }
    }

    void judge_host(std::size_t number) {
        const Host& host = facts_.hosts[number];
        const auto note = [&](const Cause& cause, const std::string& detail) -> Finding& {
            Finding& finding = finding_for(cause, "", detail);
            finding.hosts[number];
            return finding;
        };
        if (!host.has_opened || !host.messages.empty())
            note(host.has_opened ? causes::setting : causes::cannot_open, host.messages);
        if (host.descriptor_limit < full_job_ + 32) {
            note(causes::descriptors,
                 fmt::format("ulimit -Hn is {}, and these hosts can run {} ranks",
                             host.descriptor_limit, full_job_));
        }
        for (const Transport& each : host.components) {
            if (each.unused_because.find("ulimit -l") != std::string::npos) {
                note(causes::memlock, each.name + " is not used");
            } else if (each.kind == "fabric" && host.uses(each.name) && !host.can_lock_memory) {
                note(causes::memlock, each.name + " cannot pin 1 GiB, and then has to copy");
            }
        }
        for (const Nic& nic : host.nics) {
            if (!is_duplicate(nic.address)) continue;
            Finding& finding = note(causes::duplicate_address, "");
            finding.hosts[number].addresses.insert(nic.address);
            finding.interfaces.insert(nic.name);
            finding.is_needed |= std::ranges::none_of(host.nics, [&](const Nic& other) {
                return other.kind == "network" && other.name != nic.name &&
                       !is_duplicate(other.address);
            });
        }
    }

    Cell judge_pair(std::size_t from, std::size_t to) {
        const Host& source = facts_.hosts[from];
        const Host& target = facts_.hosts[to];
        if (!facts_.is_surveyed) return {};
        if (!source.has_opened || !target.has_opened) return {State::no_path};
        const State by_paths = from == to ? State::works : judge_paths(from, to);
        const Cell by_links = judge_links(from, to);
        if (from == to) return by_links;
        return {by_paths == State::unknown ? by_paths : std::max(by_paths, by_links.state),
                by_links.gigabits};
    }

private:
    template <typename Entry>
    using ByPair = std::map<std::pair<std::size_t, std::size_t>, std::vector<const Entry*>>;

    [[nodiscard]] bool is_duplicate(const std::string& address) const {
        return holders_.contains(address) && holders_.at(address) > 1;
    }

    // Link-local addresses and bridges are not meant to be reached from everywhere, so they count
    // only where there is nothing else.
    State judge_paths(std::size_t from, std::size_t to) {
        const std::vector<const Path*>& paths = paths_[{from, to}];
        const auto is_dialed = [&](const Path* path) {
            return path->state < FERRY_PATH_OWN_ADDRESS && !is_duplicate(path->address);
        };
        const auto is_regular = [&](const Path* path) {
            return is_dialed(path) && facts_.hosts[to].nic_with(path->address).kind == "network";
        };
        const bool works = std::ranges::any_of(paths, &Path::works);
        const bool only_regular = works || std::ranges::any_of(paths, is_regular);
        bool has_fault = false;
        for (const Path* path : paths) {
            if (path->state == FERRY_PATH_WORKS ||
                !(only_regular ? is_regular(path) : is_dialed(path)))
                continue;
            has_fault = true;
            note_path(*path);
        }
        if (works) return has_fault ? State::partly : State::works;
        const auto is_left_open = [&](const Path* path) {
            return path->state == FERRY_PATH_UNTRIED &&
                   facts_.hosts[to].nic_with(path->address).kind == "network";
        };
        if (std::ranges::any_of(paths, is_left_open)) return State::unknown;
        if (!has_fault) {
            const Cause& cause = paths.empty() && !shares_a_network_component(from, to)
                                     ? causes::no_component
                                     : causes::no_network;
            finding_for(cause, "", "").hosts[to].from.insert(from);
        }
        return State::no_path;
    }

    [[nodiscard]] bool shares_a_network_component(std::size_t from, std::size_t to) const {
        return std::ranges::any_of(facts_.hosts[from].components, [&](const Transport& each) {
            return each.leaves_host() && each.unused_because.empty() &&
                   facts_.hosts[to].uses(each.name);
        });
    }

    const Cause& cause_of(const Path& path) {
        switch (path.state) {
            case FERRY_PATH_NARROW:
            case FERRY_PATH_DROPS_LARGE: return causes::mtu;
            case FERRY_PATH_STALLED: return causes::stalled;
            case FERRY_PATH_WRONG_PROCESS: return causes::duplicate_address;
            case FERRY_PATH_NO_DESCRIPTORS: return causes::descriptors;
            case FERRY_PATH_REWRITTEN: return causes::rewritten;
            default: break;
        }
        const bool works_back = std::ranges::any_of(
            paths_[{path.to, path.from}],
            [&](const Path* back) { return back->works() && back->source == path.address; });
        if (works_back) return causes::one_way;
        const auto works_directly = [](const Path* other) {
            return other->works() && other->network != Path::routed;
        };
        if (path.network == Path::routed &&
            std::ranges::any_of(paths_[{path.from, path.to}], works_directly))
            return causes::not_routed;
        return path.state == FERRY_PATH_NO_ROUTE ? causes::no_route : causes::firewall;
    }

    void note_path(const Path& path) {
        const Cause& cause = cause_of(path);
        const Nic nic = facts_.hosts[path.to].nic_with(path.address);
        Finding& finding = finding_for(cause, path.network,
                                       &cause == &causes::mtu
                                           ? fmt::format("{}, with MTU {}", path.detail, nic.mtu)
                                           : path.detail);
        finding.hosts[path.to].from.insert(path.from);
        finding.hosts[path.to].addresses.insert(path.address);
        finding.interfaces.insert(nic.name);
        finding.is_needed |=
            &cause == &causes::not_routed ||
            std::ranges::none_of(paths_[{path.from, path.to}], [&](const Path* other) {
                return other->state == FERRY_PATH_WORKS &&
                       facts_.hosts[path.to].nic_with(other->address).name != nic.name;
            });
    }

    Cell judge_links(std::size_t from, std::size_t to) {
        Cell cell;
        bool has_failure = false;
        for (const Link* link : links_[{from, to}]) {
            has_failure |= !link->works;
            if (link->works) cell = {State::works, std::max(cell.gigabits, link->gigabits)};
            if (!link->works || !link->detail.empty()) note_link(*link);
        }
        if (!has_failure) return cell;
        // With the check cut short, another link might have worked.
        if (cell.state != State::works)
            return {facts_.unfinished.empty() ? State::no_path : State::unknown};
        return {State::partly, cell.gigabits};
    }

    void note_link(const Link& link) {
        if (link.works) {
            const int scope = facts_.hosts[link.to].ptrace_scope;
            finding_for(causes::attach, "",
                        scope > 0 ? fmt::format("ptrace_scope is {}", scope) : "")
                .hosts[link.to];
            return;
        }
        if (link.unopened != Link::no_host) {
            finding_for(causes::cannot_open, "", link.detail).hosts[link.unopened];
            return;
        }
        const bool is_fabric = link.from != link.to && link.address.empty();
        Finding& finding = finding_for(is_fabric ? causes::fabric : causes::no_traffic,
                                       link.network, link.component);
        Finding::Target& target = finding.hosts[link.to];
        if (link.from != link.to) target.from.insert(link.from);
        if (!link.address.empty()) target.addresses.insert(link.address);
    }

    Finding& finding_for(const Cause& cause, const std::string& network,
                         const std::string& detail) {
        const auto [place, is_new] =
            places_.try_emplace({cause.id, network, first_lines(detail)}, verdict_.findings.size());
        if (is_new) verdict_.findings.push_back({&cause, network, detail});
        return verdict_.findings[place->second];
    }

    const Facts& facts_;
    Verdict& verdict_;
    ByPair<Path> paths_;
    ByPair<Link> links_;
    std::map<std::string, unsigned> holders_;  // How many hosts have each address.
    std::uint64_t full_job_ = 0;
    std::map<std::tuple<std::string_view, std::string, std::string>, std::size_t> places_;
};

}  // namespace

std::string Finding::cure() const {
    if (interfaces.empty() || is_needed) return std::string(cause->cure);
    const bool is_subnet = network.find('/') != std::string::npos;
    const std::string left_out = is_subnet ? network : fmt::to_string(fmt::join(interfaces, ","));
    return fmt::format(
        "{} Or do without it: add {} to btl_tcp_if_exclude, or take it out of btl_tcp_if_include.",
        cause->cure, tools::printable(left_out));
}

Verdict::Verdict(const Facts& facts)
    : grid(facts.hosts.size(), std::vector<Cell>(facts.hosts.size())) {
    Judge judge(facts, *this);
    for (std::size_t from = 0; from < grid.size(); ++from) {
        for (std::size_t to = 0; to < grid.size(); ++to) {
            const State state = (grid[from][to] = judge.judge_pair(from, to)).state;
            without_path += state == State::no_path ? 1 : 0;
            untried += state == State::unknown && from != to ? 1 : 0;
        }
    }
    for (std::size_t host = 0; host < grid.size(); ++host) judge.judge_host(host);
}

}  // namespace ferry::checkup
