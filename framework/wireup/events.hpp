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
    RailSet rails{};
    Capabilities capabilities{};
    bool may_move = false;  ///< Another rail may be better, and is worth probing.
};

struct CmEvent {
    struct Linked {
        Link link;
        const char* component;
        help::Text peer;  ///< The peer as messages name it.
        LinkInfo info{};
        std::string peer_host{};
    };
    /// Replacing the link has failed. Closing the old one makes the peer reconnect too.
    struct ReconnectFailed {};
    struct LaneEstablished {
        Link link;
        LaneName lane;
    };
    struct Ended {
        Status status;
        help::Text why;
        bool peer_may_live = false;  ///< This rank gave up with no evidence that the peer is gone.
        std::string peer_host{};
        std::optional<Duration> tried_for{};
    };
    struct Retried {};   ///< A dial has failed. This and the next only feed the counters.
    struct Rejected {};  ///< An inbound connection in the peer's name was rejected.
    /// Answers a Close command, and names no peer. No unrequested link will follow it.
    struct CloseDone {};
    /// So many links should be on their way to being suspended. It names no peer.
    struct SuspendLinks {
        std::size_t count;
        bool on_fabric;  ///< Only those will help.
    };

    Name peer;
    std::variant<Linked, ReconnectFailed, LaneEstablished, Ended, Retried, Rejected, CloseDone,
                 SuspendLinks>
        what;
};

}  // namespace ferry::wireup
