// What the other threads ask of the connection manager, which runs on the progress thread. The
// answers come back as the events of events.hpp.
#pragma once

#include <ferry/ferry.h>

#include <variant>
#include <vector>

#include "framework/base/event_fds.hpp"
#include "framework/base/name.hpp"
#include "progress/mailbox.hpp"

namespace ferry::wireup {

class Survey;

struct CmCommand {
    /// The ranks of `peer.job` may connect, and be connected to.
    struct AddJob {
        std::uint32_t size;
    };
    /// For a context that has no modex. The address has been checked.
    struct AddAddress {
        ferry_address address;
    };
    struct Connect {};
    /// Starts a reconnect.
    struct LinkBroke {
        Generation generation;
        LinkBreak cause;
    };
    /// Nothing is getting through, but the data path keeps the link until there is another.
    struct LinkStalled {
        Generation generation;
        LinkBreak cause;
    };
    struct LinkRecovered {
        Generation generation;
    };
    /// The link has been closed to make room for another. A Connect asks for a new one.
    struct LinkSuspended {
        Generation generation;
    };
    /// The peer is in use, so for a while its idle rails are worth dialing.
    struct ProbeRails {
        RailMask wanted_lanes;
    };
    struct LaneWorks {
        LaneName lane;
    };
    struct LaneEnded {
        LaneName lane;
        std::error_code error;
    };
    struct SessionEnded {
        bool cleanly;
    };
    /// The modex's answer to a lookup. It is empty if the peer has not published yet.
    struct RecordArrived {
        std::vector<std::byte> record;
    };
    /// Stops connecting to peers that have never been linked, except the sorted list `needed`.
    struct Close {
        std::vector<Name> needed;
    };
    struct StartSurvey {
        std::shared_ptr<Survey> survey;
        Duration timeout;
    };

    Name peer;
    std::variant<AddJob, AddAddress, Connect, LinkBroke, LinkStalled, LinkRecovered, LinkSuspended,
                 ProbeRails, LaneWorks, LaneEnded, SessionEnded, RecordArrived, Close, StartSurvey>
        what;
};

/// Any thread may post.
struct CmCommandQueue {
    void post(CmCommand command) {
        if (mailbox.post(std::move(command))) posted.signal();
    }

    progress::Mailbox<CmCommand> mailbox;
    EventFd posted;
};

}  // namespace ferry::wireup
