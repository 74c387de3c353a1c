#include "layout.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <sstream>

#include "../text.hpp"

namespace ferry::checkup {
namespace {

constexpr std::size_t longest_list = 120;

// Of numbers that are written with digits, and may be padded with zeros.
std::string ranges_of(std::vector<std::string> numbers) {
    std::ranges::sort(numbers, {}, [](const auto& each) { return std::pair(each.size(), each); });
    const auto follows = [](const std::string& one, const std::string& next) {
        return next == fmt::format("{:0{}}", std::stoull(one) + 1, one.size());
    };
    std::vector<std::string> ranges;
    for (auto first = numbers.begin(); first != numbers.end();) {
        auto last = first;
        while (last + 1 != numbers.end() && follows(*last, last[1])) ++last;
        ranges.push_back(first == last ? *first : *first + "-" + *last);
        first = last + 1;
    }
    return numbers.size() == 1 ? numbers[0] : fmt::format("[{}]", fmt::join(ranges, ","));
}

}  // namespace

std::string abridge(std::vector<std::string> names) {
    constexpr std::size_t max_digits = 18;
    std::ranges::sort(names);
    names.erase(std::unique(names.begin(), names.end()), names.end());
    std::vector<std::string> parts;
    std::map<std::string, std::vector<std::string>> numbers;  // By what comes before them.
    for (const std::string& name : names) {
        const std::size_t stem = name.find_last_not_of("0123456789") + 1;
        if (stem == name.size() || name.size() - stem > max_digits) {
            parts.push_back(name);
        } else {
            numbers[name.substr(0, stem)].push_back(name.substr(stem));
        }
    }
    for (const auto& [stem, each] : numbers) parts.push_back(stem + ranges_of(each));
    std::string list = tools::printable(fmt::to_string(fmt::join(parts, ", ")));
    if (list.size() <= longest_list) return list;
    return fmt::format("{}... ({} in all)", list.substr(0, list.rfind(',', longest_list)),
                       names.size());
}

std::string wrap(const std::string& text, std::size_t indent, std::size_t hang) {
    std::string lines;
    std::string line(indent, ' ');
    std::istringstream words(text);
    for (std::string word, gap; words >> word; gap = " ") {
        if (!gap.empty() && line.size() + 1 + word.size() > screen_width) {
            lines += line + "\n";
            line.assign(hang - 1, ' ');
        }
        line += gap + word;
    }
    return lines + line + "\n";
}

std::string short_figure(double value) {
    if (value >= 9.95) return fmt::format("{:3.0f}", std::min(value, 999.0));
    if (value >= 0.995) return fmt::format("{:.1f}", value);
    return fmt::format("{:.2f}", value).substr(1);
}

}  // namespace ferry::checkup
