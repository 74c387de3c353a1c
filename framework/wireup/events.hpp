// What wire-up tells the data path.
#pragma once

#include <ferry/component.hpp>

#include "framework/base/name.hpp"
#include "help_text/help.hpp"

namespace ferry::wireup {

struct CmEvent {
    struct Linked {
        Link link;
        Generation generation;
        const char* component;
        help::Text peer;  ///< How to speak of it.
        std::size_t rails = 0;
        RailNumber rail = no_rail;
        Capabilities capabilities{};
        bool may_move = false;  ///< Another rail may be better, and is worth scouting for.
    };
    /// The link was to be replaced, and that failed. Closing it has the peer look for one too.
    struct Unlinked {};
    struct LaneMade {
        Link link;
        LaneName lane;
    };
    struct Ended {
        Status status;
        help::Text why;
    };
    struct Retried {};
    struct Rejected {};
    /// About no peer: after a close, all links that will be made unasked have been told of.
    struct Settled {};

    Name peer;
    std::variant<Linked, Unlinked, LaneMade, Ended, Retried, Rejected, Settled> what;
};

}  // namespace ferry::wireup
