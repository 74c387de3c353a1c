// Which links are tried together. Every rank works out the same plan from the same facts.
#pragma once

#include <map>

#include "facts.hpp"

namespace ferry::checkup {

/// One context on each host that takes part.
struct Round {
    struct Bout {
        Link link;
        std::size_t slot;  ///< When it is measured. A host is in one bout of each slot at most.
    };

    std::string component;                         ///< Empty for the round within hosts.
    std::map<std::size_t, std::string> addresses;  ///< By host: the only one that it uses.
    std::vector<Bout> bouts;
    std::size_t slots = 0;
};

std::vector<Round> plan_rounds(const Facts& facts);

}  // namespace ferry::checkup
