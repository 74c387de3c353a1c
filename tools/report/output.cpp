#include "output.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <span>

#include "../text.hpp"

namespace ferry::report {
namespace {

using tools::Json;
using tools::printable;
using Row = std::vector<std::string>;

constexpr std::size_t timeline_cells = 60;

std::string counted(std::uint64_t count, std::string_view noun) {
    return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string duration_text(double seconds) {
    if (seconds < 120) return fmt::format("{:.1f} s", seconds);
    return seconds < 7200 ? fmt::format("{:.0f} min", seconds / 60)
                          : fmt::format("{:.1f} h", seconds / 3600);
}

std::string name_of(const LinkFaults& link) {
    std::vector<std::string> names;
    for (const End& end : link.ends) {
        const std::string interface = end.interface.empty() ? "" : " " + end.interface;
        names.push_back(printable(fmt::format("{}{} ({})", end.host, interface, end.address)));
    }
    return fmt::format("{}", fmt::join(names, " to "));
}

std::string table(const std::vector<Row>& rows) {
    std::vector<std::size_t> widths(rows.front().size());
    for (const Row& row : rows) {
        for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
    }
    std::string text = "\n";
    for (const Row& row : rows) {
        std::string line;
        for (std::size_t i = 0; i < row.size(); ++i)
            line += fmt::format("{:{}}  ", row[i], widths[i]);
        text += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
    }
    return text;
}

std::string left_out(std::size_t count, std::size_t top) {
    return count > top ? fmt::format("and {} more, which --top or --json shows\n", count - top)
                       : "";
}

// Each cell has the number of outages that touch its stretch of time.
std::string timeline(const Faults& faults, const Faults& all) {
    const auto cell_of = [&](double time) {
        const double share = (time - all.first) / std::max(all.last - all.first, 1.0);
        return std::min(std::size_t(share * timeline_cells), timeline_cells - 1);
    };
    std::string cells(timeline_cells, '.');
    for (const Outage& outage : faults.outages) {
        for (std::size_t at = cell_of(outage.start); at <= cell_of(outage.end); ++at)
            cells[at] = cells[at] == '.'                      ? '1'
                        : cells[at] >= '1' && cells[at] < '9' ? char(cells[at] + 1)
                                                              : '#';
    }
    return cells;
}

std::string timelines(std::span<const LinkFaults> links, const Faults& all) {
    const std::string last = utc_text(all.last);
    std::vector<Row> rows{{"Outages over time", fmt::format("{:{}}{}", utc_text(all.first),
                                                            timeline_cells - last.size(), last)}};
    for (const LinkFaults& link : links) rows.push_back({name_of(link), timeline(link, all)});
    return table(rows);
}

double to_milliseconds(double seconds) {
    return std::round(seconds * 1000) / 1000;
}

Json times_of(const Faults& faults) {
    return {{"outages", faults.count()},
            {"seconds", to_milliseconds(faults.seconds())},
            {"first", utc_text(faults.first)},
            {"last", utc_text(faults.last)},
            {"jobs", faults.jobs}};
}

}  // namespace

std::string text_report(const Entries& entries, const Summary& summary, std::size_t top,
                        bool has_timeline) {
    std::string text = "There are no events.\n";
    if (!entries.list.empty()) {
        text = fmt::format("{} of {}, from {} to {}.\n", counted(entries.list.size(), "event"),
                           counted(summary.all.jobs.size(), "job"), utc_text(summary.all.first),
                           utc_text(summary.all.last));
    }
    if (entries.cut_short + entries.foreign > 0) {
        text += fmt::format("Skipped {}: {} cut short, and {} not of this version of ferry.\n",
                            counted(entries.cut_short + entries.foreign, "line"), entries.cut_short,
                            entries.foreign);
    }
    const auto links = std::span(summary.links).first(std::min(summary.links.size(), top));
    std::vector<Row> rows{{"Link", "Outages", "Down", "Jobs", "Last", "Cause"}};
    for (const LinkFaults& link : links) {
        rows.push_back({name_of(link), std::to_string(link.count()), duration_text(link.seconds()),
                        std::to_string(link.jobs.size()), utc_text(link.last),
                        printable(link.cause)});
    }
    if (!links.empty()) text += table(rows) + left_out(summary.links.size(), top);
    if (!links.empty() && has_timeline) text += timelines(links, summary.all);

    rows = {{"Host", "Outages", "Down", "Lost ranks", "Fallbacks", "Refusals", "Last"}};
    for (const HostFaults& host :
         std::span(summary.hosts).first(std::min(summary.hosts.size(), top))) {
        rows.push_back({printable(host.host), std::to_string(host.count()),
                        duration_text(host.seconds()), std::to_string(host.lost_ranks),
                        std::to_string(host.fallbacks), std::to_string(host.refusals),
                        utc_text(host.last)});
    }
    return summary.hosts.empty() ? text : text + table(rows) + left_out(summary.hosts.size(), top);
}

std::string json_report(const Entries& entries, const Summary& summary) {
    Json report{{"events", entries.list.size()},
                {"skipped", {{"cut_short", entries.cut_short}, {"foreign", entries.foreign}}},
                {"links", Json::array()},
                {"hosts", Json::array()}};
    for (const LinkFaults& link : summary.links) {
        Json each{{"ends", Json::array()}, {"cause", link.cause}};
        for (const End& end : link.ends) {
            each["ends"].push_back(
                {{"host", end.host},
                 {"interface", end.interface.empty() ? Json() : Json(end.interface)},
                 {"address", end.address}});
        }
        each.update(times_of(link));
        for (const Outage& outage : link.outages)
            each["timeline"].push_back({{"start", utc_text(outage.start)},
                                        {"seconds", to_milliseconds(outage.end - outage.start)}});
        report["links"].push_back(std::move(each));
    }
    for (const HostFaults& host : summary.hosts) {
        Json each{{"host", host.host},
                  {"lost_ranks", host.lost_ranks},
                  {"fallbacks", host.fallbacks},
                  {"refusals", host.refusals}};
        each.update(times_of(host));
        report["hosts"].push_back(std::move(each));
    }
    return tools::dump(report, 1) + "\n";
}

}  // namespace ferry::report
