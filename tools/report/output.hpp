// The summary, for people and for programs.
#pragma once

#include "summary.hpp"

namespace ferry::report {

/// Each table has at most `top` rows.
std::string text_report(const Entries& entries, const Summary& summary, std::size_t top,
                        bool has_timeline);
std::string json_report(const Entries& entries, const Summary& summary);

}  // namespace ferry::report
