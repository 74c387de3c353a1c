#include "../text.hpp"
#include "report.hpp"

namespace ferry::checkup {
namespace {

using tools::Json;

Json figure(double value) {
    return value > 0 ? Json(value) : Json();
}

Json json_of(const Finding& finding, const std::vector<Host>& hosts) {
    Json places = Json::array();
    for (const auto& [host, target] : finding.hosts) {
        Json from = Json::array();
        for (const std::size_t source : target.from) from.push_back(hosts[source].name);
        places.push_back(
            {{"host", hosts[host].name}, {"addresses", target.addresses}, {"from", from}});
    }
    return {{"cause", finding.cause->id},
            {"network", finding.network},
            {"interfaces", finding.interfaces},
            {"detail", finding.detail},
            {"hosts", places},
            {"cure", finding.cure()}};
}

}  // namespace

std::string json_report(const Facts& facts, const Verdict& verdict) {
    const std::vector<Host>& hosts = facts.hosts;
    Json report{{"passed", has_passed(facts, verdict)},
                {"unfinished", facts.unfinished.empty() ? Json() : Json(facts.unfinished)}};
    for (const char* list : {"hosts", "pairs", "paths", "links", "findings"})
        report[list] = Json::array();
    for (std::size_t from = 0; from < hosts.size(); ++from) {
        report["hosts"].push_back({{"name", hosts[from].name},
                                   {"ranks", hosts[from].ranks},
                                   {"interfaces", nlohmann::json(hosts[from].nics)},
                                   {"components", nlohmann::json(hosts[from].components)}});
        for (std::size_t to = 0; to < hosts.size(); ++to) {
            constexpr std::array states{"unknown", "works", "partly", "no-path"};
            const Cell& cell = verdict.grid[from][to];
            report["pairs"].push_back({{"from", hosts[from].name},
                                       {"to", hosts[to].name},
                                       {"state", states[std::size_t(cell.state)]},
                                       {"gigabits", figure(cell.gigabits)}});
        }
    }
    for (const Path& path : facts.paths) {
        report["paths"].push_back({{"from", hosts[path.from].name},
                                   {"to", hosts[path.to].name},
                                   {"address", path.address},
                                   {"port", path.port},
                                   {"network", path.network},
                                   {"works", path.works()},
                                   {"detail", path.detail}});
    }
    for (const Link& link : facts.links) {
        report["links"].push_back({{"from", hosts[link.from].name},
                                   {"to", hosts[link.to].name},
                                   {"component", link.component},
                                   {"address", link.address},
                                   {"works", link.works},
                                   {"gigabits", figure(link.gigabits)},
                                   {"microseconds", figure(link.latency)},
                                   {"detail", link.detail}});
    }
    for (const Finding& finding : verdict.findings)
        report["findings"].push_back(json_of(finding, hosts));
    return tools::dump(report, 1) + "\n";
}

}  // namespace ferry::checkup
