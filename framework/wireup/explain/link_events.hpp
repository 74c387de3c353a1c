// Turns what the connection manager reports into the events of btl_base_log, and times each fault
// until its end. Without that log it does nothing. It runs on the progress thread.
#pragma once

#include <map>

#include "framework/base/log.hpp"
#include "framework/wireup/peer.hpp"

namespace ferry::wireup {

class LinkEvents {
public:
    LinkEvents(const CmSettings& settings, Log& log) : settings_(settings), log_(log) {}

    /// The peer has a new link, which began as that socket.
    void on_linked(const Peer& peer, const Descriptor& socket);
    void on_break(const Peer& peer, const LinkBreak& cause);
    /// A link that had stalled works again.
    void on_recovered(const Peer& peer);
    void on_rail(const Peer& peer, const net::Rail& rail, RailEvent event);
    void on_fallback(const Peer& peer, const std::string& from, const help::Text& why);
    /// The peer has a link by a better transport than before.
    void on_fallback_ended(const Peer& peer);
    void on_dial_failed(const Peer& peer, const net::Route& route, const Outcome& outcome);
    /// `peer` is null for a stranger.
    void on_refused(const Peer* peer, const std::optional<net::Address>& source,
                    const Outcome& outcome);

private:
    /// A fault that has begun, as its last event will show it.
    struct OpenFault {
        Event event;
        Time since = Clock::now();
    };
    struct PeerFaults {
        LinkEnds link;
        std::optional<OpenFault> broken;
        std::optional<OpenFault> fallback;
        std::map<std::string, OpenFault> rails;  // By this end's name.
        std::map<std::string, OpenFault> dials;  // By the peer's address.
    };

    [[nodiscard]] LinkEnds ends_of(const net::Rail& rail) const;
    /// Records the event, and returns the fault that `ends_as` will close.
    OpenFault begin(Event event, Event::Kind ends_as);
    void end(OpenFault fault);
    void end(std::optional<OpenFault>& fault);

    const CmSettings& settings_;
    Log& log_;
    std::map<Name, PeerFaults> peers_;
};

}  // namespace ferry::wireup
