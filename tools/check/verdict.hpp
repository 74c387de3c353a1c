// What follows from the facts: how each host reaches each other, and what is wrong and why.
#pragma once

#include <map>
#include <set>

#include "facts.hpp"

namespace ferry::checkup {

struct Cell {
    enum class State { unknown, works, partly, no_path };

    State state = State::unknown;
    double gigabits = 0;  ///< By the fastest link.
};

struct Cause {
    std::string_view id;
    std::string_view title;
    std::string_view cure;
};

/// All that went wrong in one way.
struct Finding {
    [[nodiscard]] std::string cure() const;

    struct Target {
        std::set<std::size_t> from;  ///< Empty for a fault of the host itself.
        std::set<std::string> addresses;
    };

    const Cause* cause;
    std::string network;
    std::string detail;
    std::map<std::size_t, Target> hosts{};
    std::set<std::string> interfaces{};
    bool is_needed = false;  ///< Some hosts may have no other way, so it cannot be left out.
};

struct Verdict {
    explicit Verdict(const Facts& facts);

    std::vector<std::vector<Cell>> grid;  ///< From, to.
    std::vector<Finding> findings;
    std::size_t without_path = 0;  ///< These two count cells.
    std::size_t untried = 0;
    bool is_strict = false;
};

}  // namespace ferry::checkup
