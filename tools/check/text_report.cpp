#include <fmt/format.h>

#include "../text.hpp"
#include "layout.hpp"
#include "report.hpp"

namespace ferry::checkup {
namespace {

// With more, a cell is one character.
constexpr std::size_t max_hosts_with_figures = 16;
constexpr std::size_t max_lines_of_hosts = 3;
constexpr std::size_t longest_name = 12;

enum class Colour { bold = 1, red = 31, green = 32, yellow = 33 };

double median_of(std::vector<double> values) {
    std::erase(values, 0.0);
    std::ranges::sort(values);
    return values.empty() ? 0 : values[values.size() / 2];
}

class Page {
public:
    Page(const Facts& facts, const Verdict& verdict, bool coloured)
        : facts_(facts), verdict_(verdict), coloured_(coloured) {}

    std::string text() && {
        if (facts_.is_surveyed) {
            add_grid();
            add_links();
            add_unused_components();
        }
        for (const Finding& finding : verdict_.findings) add_finding(finding);
        add_summary();
        return std::move(text_);
    }

private:
    [[nodiscard]] std::string paint(Colour colour, const std::string& text) const {
        if (!coloured_) return text;
        const std::size_t end = text.find_last_not_of('\n') + 1;
        return fmt::format("\x1b[{}m{}\x1b[0m{}", int(colour), text.substr(0, end),
                           text.substr(end));
    }

    template <typename Hosts>
    [[nodiscard]] std::string names_of(const Hosts& hosts) const {
        std::vector<std::string> names;
        names.reserve(hosts.size());
        for (const std::size_t host : hosts) names.push_back(facts_.hosts[host].name);
        return abridge(names);
    }

    [[nodiscard]] std::string cell_text(const Cell& cell, bool is_diagonal, double usual) const {
        const bool wide = facts_.hosts.size() <= max_hosts_with_figures;
        const auto sign = [&](const char* text) {
            return wide ? fmt::format("{:>3} ", text) : text;
        };
        if (cell.state == Cell::State::no_path) return paint(Colour::red, sign("X"));
        if (cell.state == Cell::State::unknown) return sign(is_diagonal ? "-" : "?");
        const bool is_partial = cell.state == Cell::State::partly;
        const bool is_slow = cell.gigabits > 0 && cell.gigabits < usual / 2;
        const Colour colour = is_partial || is_slow ? Colour::yellow : Colour::green;
        if (!wide) return paint(colour, is_partial ? "!" : "+");
        return paint(colour, (cell.gigabits > 0 ? short_figure(cell.gigabits) : " ok") +
                                 (is_partial ? "!" : " "));
    }

    void add_grid() {
        const std::size_t count = facts_.hosts.size();
        const bool wide = count <= max_hosts_with_figures;
        text_ += wide ? "Gb/s from row to column" : "From row to column. +: works";
        text_ += ". X: no path; !: some path fails; -: one rank\n";
        std::vector<double> speeds;
        std::vector<std::string> names;
        std::size_t width = 0;
        for (std::size_t host = 0; host < count; ++host) {
            std::string name = tools::printable(facts_.hosts[host].name);
            names.push_back(name.substr(0, std::min(name.find('.'), longest_name)));
            width = std::max(width, names.back().size());
            for (std::size_t to = 0; to < count; ++to)
                speeds.push_back(to == host ? 0 : verdict_.grid[host][to].gigabits);
        }
        const double usual = median_of(speeds);
        const std::size_t digits = std::to_string(count).size();
        std::string line(digits + width + 2, ' ');
        for (std::size_t to = 1; to <= count; ++to)
            line += wide ? fmt::format("{:>3} ", to) : std::to_string(to % 10);
        add_line(line);
        for (std::size_t from = 0; from < count; ++from) {
            line = fmt::format("{:>{}} {:{}} ", from + 1, digits, names[from], width);
            for (std::size_t to = 0; to < count; ++to)
                line += cell_text(verdict_.grid[from][to], from == to, usual);
            add_line(line);
        }
        text_ += "\n";
    }

    void add_links() {
        std::map<std::pair<std::string, std::string>, std::vector<const Link*>> kinds;
        for (const Link& link : facts_.links)
            kinds[{link.component, link.from == link.to ? "within hosts" : link.network}].push_back(
                &link);
        for (const auto& [kind, links] : kinds) {
            std::vector<double> speeds;
            std::vector<double> latencies;
            for (const Link* link : links) {
                speeds.push_back(link->gigabits);
                latencies.push_back(link->latency);
            }
            const auto working = std::ranges::count(links, true, &Link::works);
            text_ += fmt::format("{:7} {:18} {} of {} links work", tools::printable(kind.first),
                                 kind.second, working, links.size());
            if (const double speed = median_of(speeds); speed > 0)
                text_ += fmt::format(", at {:.3g} Gb/s and {:.3g} us", speed, median_of(latencies));
            text_ += "\n";
        }
    }

    void add_unused_components() {
        std::map<std::pair<std::string, std::string>, std::vector<std::size_t>> unused;
        for (std::size_t host = 0; host < facts_.hosts.size(); ++host) {
            for (const Transport& each : facts_.hosts[host].components) {
                if (!each.unused_because.empty())
                    unused[{each.name, each.unused_because}].push_back(host);
            }
        }
        for (const auto& [why, hosts] : unused) {
            text_ += wrap(fmt::format("{} is not used on {}: {}", tools::printable(why.first),
                                      names_of(hosts), why.second),
                          0, 2);
        }
    }

    // Hosts that the same others fail to reach share a line.
    [[nodiscard]] std::vector<std::string> lines_of_hosts(const Finding& finding) const {
        struct Line {
            std::vector<std::size_t> hosts;
            std::vector<std::string> addresses;
        };
        std::map<std::string, Line> lines;  // By how they begin.
        for (const auto& [host, target] : finding.hosts) {
            const bool is_all =
                target.from.size() > 1 && target.from.size() + 1 == facts_.hosts.size();
            const std::string sources = is_all ? "all others" : names_of(target.from);
            Line& line = lines[target.from.empty() ? "on " : "from " + sources + " to "];
            line.hosts.push_back(host);
            line.addresses.insert(line.addresses.end(), target.addresses.begin(),
                                  target.addresses.end());
        }
        std::vector<std::string> texts;
        texts.reserve(lines.size());
        for (const auto& [start, line] : lines) {
            texts.push_back(start + names_of(line.hosts) +
                            (line.addresses.empty() ? "" : " at " + abridge(line.addresses)));
        }
        if (texts.size() <= max_lines_of_hosts) return texts;
        std::set<std::size_t> sources;
        std::vector<std::size_t> targets;
        for (const auto& [host, target] : finding.hosts) {
            sources.insert(target.from.begin(), target.from.end());
            targets.push_back(host);
        }
        return {fmt::format("from some of {} to {}; --json has each pair", names_of(sources),
                            names_of(targets))};
    }

    void add_finding(const Finding& finding) {
        std::string heading(finding.cause->title);
        if (!finding.network.empty()) heading += ", on " + finding.network;
        if (!finding.interfaces.empty())
            heading += " (" + abridge({finding.interfaces.begin(), finding.interfaces.end()}) + ")";
        // Ferry's own messages come in lines of their own.
        const bool is_message = finding.detail.ends_with('\n');
        if (!is_message && !finding.detail.empty()) heading += ": " + finding.detail;
        text_ += "\n" + paint(Colour::bold, wrap(heading, 0, 2));
        for (const std::string& line : lines_of_hosts(finding)) text_ += wrap(line, 4, 6);
        text_ += (is_message ? "  " + finding.detail : "") + wrap(finding.cure(), 2, 2);
    }

    void add_summary() {
        const std::size_t missing = verdict_.without_path;
        std::string summary = "Every host has a path to every other.";
        if (facts_.hosts.size() == 1)
            summary = "There is one host. To check a network, run on several.";
        if (verdict_.is_strict && !verdict_.findings.empty())
            summary = "The check fails under --strict, for the faults above.";
        if (verdict_.untried > 0)
            summary = "Some pairs were not tried in time. Give a longer --deadline.";
        if (missing > 0) summary = fmt::format("No path in {} of the grid's cells.", missing);
        if (!facts_.unfinished.empty())
            summary = "The check did not finish: " + facts_.unfinished + ".";
        if (!text_.empty()) text_ += "\n";
        text_ +=
            paint(has_passed(facts_, verdict_) ? Colour::green : Colour::red, wrap(summary, 0, 2));
    }

    void add_line(const std::string& line) {
        text_ += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
    }

    const Facts& facts_;
    const Verdict& verdict_;
    bool coloured_;
    std::string text_;
};

}  // namespace

std::string text_report(const Facts& facts, const Verdict& verdict, bool coloured) {
    return Page(facts, verdict, coloured).text();
}

}  // namespace ferry::checkup
