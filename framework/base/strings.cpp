#include "framework/base/strings.hpp"

#include <fmt/chrono.h>

#include <algorithm>
#include <numeric>

namespace ferry {

std::size_t edit_distance(std::string_view from, std::string_view to) {
    std::vector<std::size_t> row(to.size() + 1);
    std::iota(row.begin(), row.end(), 0);
    for (const char letter : from) {
        std::size_t diagonal = row[0]++;
        for (std::size_t i = 1; i < row.size(); ++i) {
            const std::size_t replaced = diagonal + (letter == to[i - 1] ? 0 : 1);
            diagonal = row[i];
            row[i] = std::min({replaced, row[i] + 1, row[i - 1] + 1});
        }
    }
    return row.back();
}

// More than two edits make a different word, and so do two in a short one.
std::size_t max_typo_distance(std::string_view word) {
    return std::min<std::size_t>(word.size() / 2, 2);
}

std::string_view trim(std::string_view text) {
    for (std::size_t before = 0; before != text.size();) {
        before = text.size();
        for (const std::string_view blank : {" ", "\t", "\r", "\n", "\u00a0"}) {
            if (text.starts_with(blank)) text.remove_prefix(blank.size());
            if (text.ends_with(blank)) text.remove_suffix(blank.size());
        }
    }
    return text;
}

std::string lower_case(std::string_view text) {
    std::string lowered(text);
    for (char& letter : lowered) {
        if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
    }
    return lowered;
}

std::vector<std::string> split_list(std::string_view list, std::string_view separators) {
    std::vector<std::string> words;
    while (!list.empty()) {
        const std::size_t end = std::min(list.find_first_of(separators), list.size());
        if (const auto word = trim(list.substr(0, end)); !word.empty()) words.emplace_back(word);
        list.remove_prefix(std::min(end + 1, list.size()));
    }
    return words;
}

bool contains(const std::vector<std::string>& words, std::string_view word) {
    return std::find(words.begin(), words.end(), word) != words.end();
}

help::Text listing(const std::vector<std::string>& words) {
    std::vector<help::Text> escaped(words.size());
    std::transform(words.begin(), words.end(), escaped.begin(), help::Text::escape);
    return words.empty() ? help::render("none") : help::Text::join(escaped, ", ");
}

help::Text suggestion(std::string_view word, const std::vector<std::string>& known) {
    const std::string* nearest = nullptr;
    std::size_t least = max_typo_distance(word) + 1;
    for (const std::string& candidate : known) {
        if (const std::size_t distance = edit_distance(word, candidate); distance < least) {
            least = distance;
            nearest = &candidate;
        }
    }
    return nearest == nullptr ? help::Text() : help::render("did-you-mean", {{"name", *nearest}});
}

std::string timestamp(std::chrono::system_clock::time_point time) {
    const auto since =
        std::chrono::floor<std::chrono::milliseconds>(time.time_since_epoch()).count();
    return fmt::format("{:%FT%T}.{:03}Z", fmt::gmtime(std::time_t(since / 1000)), since % 1000);
}

}  // namespace ferry
