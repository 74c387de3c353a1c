// What wire-up knows about one peer, and the actions through which it affects the world.
#pragma once

#include "framework/net/socket.hpp"
#include "framework/wireup/rail_monitor.hpp"

namespace ferry::wireup {

using ConnectionId = std::uint64_t;

struct Peer {
    enum class State {
        idle,      ///< Nobody here has asked for it.
        fetching,  ///< A link is wanted, and the record has not come.
        dialing,
        linked,
        ended,
    };
    enum class Ending { no_record, bad_record, no_route, no_link, given_up, closed };

    Name name;
    State state = State::idle;
    Ending ending = Ending::closed;  ///< Once it has ended.
    bool is_overdue = false;         ///< It has been awaited for the connect timeout.

    std::optional<net::Record> record{};
    unsigned lookups = 0;
    Time next_lookup = never;

    /// The newest link that was granted. Unless it is `granting` or linked, it is dead.
    Generation generation = 0;
    ConnectionId granting = 0;
    /// A session that has had a stream holds bytes that only another stream can carry on.
    bool needs_stream = false;
    /// This end is closing, and has no use for a link.
    bool withdrawn = false;
    Time linked_at{};
    std::error_code broke_with{};
    const net::Transport* transport = nullptr;  ///< Of the newest link.
    unsigned transport_failures = 0;            ///< Its links in a row that carried nothing.
    /// It has kept failing, so it is left out until another has worked.
    const net::Transport* disabled = nullptr;

    RailMonitor rails{};
    net::KnownHost* host = nullptr;  ///< Once a handshake with this peer has passed.
    Time last_overdue = never;
    Dialer::History history{};
    std::optional<Dialer> dialer{};
    std::vector<ConnectionId> connections{};
};

/// None of these may call back into the switchboard before it returns.
class CmIo : public Interface {
public:
    virtual void look_up(const Name& name) = 0;
    /// Asks whether the host has joined with this job, without the question leaving the process.
    /// If it has, add_job() follows.
    virtual void inquire_about(const std::string& job) = 0;
    /// Within a host, the connection is made when this returns.
    virtual std::error_code dial(ConnectionId id, const net::Route& route) = 0;
    /// With the packet's filler.
    virtual std::error_code send(ConnectionId id, const Packet& packet) = 0;
    virtual void hang_up(ConnectionId id) = 0;
    virtual net::RoundTrip round_trip(ConnectionId id) = 0;
    /// Whether the connection could stay without crowding out some peer's only link.
    virtual bool can_spare_descriptor(ConnectionId id) = 0;

    // The component's part. A descriptor in the greeting goes with the next packet.
    virtual std::error_code greet(ConnectionId id, const net::Transport& transport, bool leads,
                                  GreetingBytes& mine) = 0;
    virtual std::error_code meet(ConnectionId id, const net::Transport& transport, bool leads,
                                 const GreetingBytes& theirs) = 0;
    /// The connection is the peer's link now, and no longer the switchboard's.
    virtual void establish(ConnectionId id, const Peer& peer) = 0;
    virtual void establish_lane(ConnectionId id, const Peer& peer, LaneName lane) = 0;
    /// Has the data path close any link that it still holds.
    virtual void unlink(const Peer& peer) = 0;
    virtual void give_up(const Peer& peer) = 0;

    // For counters and verbose output.
    virtual void report_retry(const Peer& peer, const net::Route& route,
                              const Outcome& outcome) = 0;
    /// `peer` is null until the hello has been placed. A stranger has not shown itself to be from
    /// the job.
    virtual void report_rejected(const Peer* peer, bool is_stranger,
                                 const std::optional<net::Address>& source,
                                 const Outcome& outcome) = 0;
    /// The peer has become overdue, or has ceased to be.
    virtual void report_overdue(const Peer& peer) = 0;
    virtual void report_foreign_source(const Peer& peer, const net::Address& source) = 0;
    virtual void report_rail(const Peer& peer, const net::Rail& rail, RailEvent event) = 0;
    virtual void report_fallback(const Peer& peer, const net::Transport& from,
                                 const net::Transport& to) = 0;
};

}  // namespace ferry::wireup
