// The events that the connection manager posts from the progress thread to the data path. Commands
// go the other way, in commands.hpp.
#pragma once

#include <ferry/component.hpp>

#include "framework/base/name.hpp"
#include "help_text/help.hpp"

namespace ferry::wireup {

/// What the connection manager knows of a link that it has made.
struct LinkInfo {
    Generation generation = 0;
    std::size_t rails = 0;
    RailNumber rail = no_rail;
    Capabilities capabilities{};
    bool may_move = false;  ///< Another rail may be better, and is worth probing.
};

struct CmEvent {
    struct Linked {
        Link link;
        const char* component;
        help::Text peer;  ///< The peer as messages name it.
        LinkInfo info{};
    };
    /// Replacing the link has failed. Closing the old one makes the peer reconnect too.
    struct Unlinked {};
    struct LaneEstablished {
        Link link;
        LaneName lane;
    };
    struct Ended {
        Status status;
        help::Text why;
    };
    struct Retried {};
    struct Rejected {};
    /// Follows a Close command, and names no peer. Every link that will be made without a Connect
    /// has now been posted.
    struct CloseDone {};

    Name peer;
    std::variant<Linked, Unlinked, LaneEstablished, Ended, Retried, Rejected, CloseDone> what;
};

}  // namespace ferry::wireup
