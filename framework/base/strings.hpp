// Parses names and lists as people type them, and suggests corrections. Any thread.
#pragma once

#include <chrono>
#include <string>
#include <string_view>
#include <vector>

#include "help_text/help.hpp"

namespace ferry {

/// Without surrounding blanks, no-break spaces included.
std::string_view trim(std::string_view text);
std::string lower_case(std::string_view text);
/// The entries of a list, trimmed, and without the empty ones.
std::vector<std::string> split_list(std::string_view list, std::string_view separators = ", \t");
bool contains(const std::vector<std::string>& words, std::string_view word);
/// The words separated by commas, or "none".
help::Text listing(const std::vector<std::string>& words);
std::size_t edit_distance(std::string_view from, std::string_view to);
/// The greatest edit distance at which the word may still be a misspelling.
std::size_t max_typo_distance(std::string_view word);
/// "Did you mean ...?" with the nearest known word, or nothing if none is near.
help::Text suggestion(std::string_view word, const std::vector<std::string>& known);

/// In UTC, such as 2027-01-02T17:30:00.123Z.
std::string timestamp(std::chrono::system_clock::time_point time);

}  // namespace ferry
