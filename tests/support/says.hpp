// Knows a message by its topic. Every topic must be looked for by some test, here or in Python.
#pragma once

#include <algorithm>
#include <string>

#include "help_text/catalogues.hpp"

namespace ferry::test {

/// Whether the text has all of the entry's own words, in order.
inline bool says(std::string_view text, const std::string& topic) {
    std::string_view entry = help::catalogues.substr(help::catalogues.find("\n[" + topic + "]\n"));
    entry.remove_prefix(topic.size() + 4);
    entry = entry.substr(0, std::min(entry.find("\n["), entry.find("\n#")));
    while (!entry.empty()) {
        std::string_view words = entry.substr(0, entry.find('{'));
        entry.remove_prefix(std::min(entry.find('}'), entry.size() - 1) + 1);
        words = words.substr(0, words.find_last_not_of(" \n") + 1);
        const std::size_t found = text.find(words);
        if (found == std::string_view::npos) return false;
        text.remove_prefix(found + words.size());
    }
    return true;
}

template <typename... More>
bool says(std::string_view text, const std::string& topic, const char* next, More... more) {
    return says(text, topic) && says(text, next, more...);
}

}  // namespace ferry::test
