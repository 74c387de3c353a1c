// What wire-up knows about one peer, and the actions through which it affects the world.
#pragma once

#include "framework/wireup/known_host.hpp"
#include "framework/wireup/track.hpp"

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

    std::optional<Record> record{};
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
    const Carrier* carrier = nullptr;  ///< Of the newest link.
    unsigned carrier_failures = 0;     ///< Its links in a row that carried nothing.
    /// It has kept failing, so it is left out until another has worked.
    const Carrier* shunned = nullptr;

    std::vector<Track> tracks{};     ///< One for each rail.
    RailNumber main_rail = no_rail;  ///< The one that the session's link is on, or was last.
    bool may_move = false;           ///< That link was not known to be on the best rail.
    Generation lanes_granted = 0;
    bool wants_lanes = false;
    Time scouts_until{};

    KnownHost* host = nullptr;  ///< Once a handshake with this peer has passed.
    Time last_overdue = never;
    Race::History history{};
    std::optional<Race> race{};
    std::vector<ConnectionId> connections{};
};

/// Each `down` is followed by one of the others.
enum class RailNews { down, fine, lost, down_at_close };

/// None of these may call back into the switchboard before it returns.
class Wires : public Interface {
public:
    virtual void look_up(const Name& name) = 0;
    /// Asks whether the host has joined with this job, without the question leaving the process.
    /// If it has, add_job() follows.
    virtual void inquire_about(const std::string& job) = 0;
    /// Within a host, the connection is made when this returns.
    virtual std::error_code dial(ConnectionId id, const Route& route) = 0;
    /// With the packet's filler.
    virtual std::error_code send(ConnectionId id, const Packet& packet) = 0;
    virtual void hang_up(ConnectionId id) = 0;
    virtual RoundTrip round_trip(ConnectionId id) = 0;
    /// Whether the connection could stay without crowding out some peer's only link.
    virtual bool can_spare_descriptor(ConnectionId id) = 0;

    // The component's part. A descriptor in the greeting goes with the next packet.
    virtual std::error_code greet(ConnectionId id, const Carrier& carrier, bool leads,
                                  GreetingBytes& mine) = 0;
    virtual std::error_code meet(ConnectionId id, const Carrier& carrier, bool leads,
                                 const GreetingBytes& theirs) = 0;
    /// The connection is the peer's link now, and no longer the switchboard's.
    virtual void establish(ConnectionId id, const Peer& peer) = 0;
    virtual void establish_lane(ConnectionId id, const Peer& peer, LaneName lane) = 0;
    /// Has the data path close any link that it still holds.
    virtual void unlink(const Peer& peer) = 0;
    virtual void give_up(const Peer& peer) = 0;

    // For counters and verbose output.
    virtual void note_retry(const Peer& peer, const Route& route, const Outcome& outcome) = 0;
    /// `peer` is null until the hello has been placed. A stranger has not shown itself to be from
    /// the job.
    virtual void note_turned_away(const Peer* peer, bool is_stranger,
                                  const std::optional<Address>& source, const Outcome& outcome) = 0;
    /// The peer has become overdue, or has ceased to be.
    virtual void note_overdue(const Peer& peer) = 0;
    virtual void note_foreign_source(const Peer& peer, const Address& source) = 0;
    virtual void note_rail(const Peer& peer, const Rail& rail, RailNews news) = 0;
    virtual void note_fallback(const Peer& peer, const Carrier& from, const Carrier& to) = 0;
};

}  // namespace ferry::wireup
