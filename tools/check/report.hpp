// The results, for people and for programs.
#pragma once

#include "verdict.hpp"

namespace ferry::checkup {

std::string text_report(const Facts& facts, const Verdict& verdict, bool coloured);
std::string json_report(const Facts& facts, const Verdict& verdict);

/// Whether the check ran to its end, and found a path between every two hosts. A strict one
/// must also have found no fault at all.
inline bool has_passed(const Facts& facts, const Verdict& verdict) {
    return facts.unfinished.empty() && verdict.without_path + verdict.untried == 0 &&
           (!verdict.is_strict || verdict.findings.empty());
}

}  // namespace ferry::checkup
