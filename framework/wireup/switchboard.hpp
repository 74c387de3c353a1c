// The link state machine. It decides, for every peer, what to look up and dial, which connections
// to admit, and which of them becomes the link. Events and the time go in, and actions come out
// through Wires; it does no I/O and reads no clock. The progress thread runs it.
//
// switchboard_peers.cpp has the life of a peer, switchboard_calls.cpp that of a connection, and
// switchboard_rails.cpp that of the rails to a peer that has several.
#pragma once

#include "framework/wireup/agenda.hpp"
#include "framework/wireup/peer.hpp"

namespace ferry::wireup {

class Switchboard {
public:
    struct Settings {
        Record self;
        std::vector<Carrier> carriers;  ///< Highest priority first.
        std::vector<Nic> nics;
        Patience patience;
        bool strict_source = false;
        std::uint32_t seed = 1;
    };
    /// Why a link stopped.
    struct Break {
        Generation generation;
        std::error_code error;
        bool worked;
    };

    /// Connections that have not yet said hello. Beyond this many, the oldest goes: a real peer
    /// speaks at once, and would retry anyway.
    static constexpr std::size_t most_strangers = 256;

    Switchboard(Settings settings, Wires& wires);

    // From the host and the data path.
    void add_job(const std::string& job, std::uint32_t size, Time now);
    void connect(const Name& name, Time now);
    void link_broke(const Name& name, const Break& broke, Time now);
    /// Nothing is getting through, but the data path keeps the link until there is another.
    void link_stalled(const Name& name, const Break& stall, Time now);
    void link_recovered(const Name& name, Generation generation, Time now);
    /// The peer is in use, so for a while its idle rails are worth dialing.
    void scout(const Name& name, bool wants_lanes, Time now);
    void lane_ended(const Name& name, LaneName lane, bool stalled, Time now);
    void session_ended(const Name& name, bool cleanly, Time now);

    /// Withdraws from all peers that have never been linked, except those `needed`.
    void close(const std::vector<Name>& needed, Time now);
    /// After close(): no peer can come to believe in a link that has not been established here.
    [[nodiscard]] bool is_settled() const noexcept;

    // From the modex. An empty record means "not there yet".
    void on_record(const Name& name, Bytes record, Time now);

    // From sockets. A Unix socket has no source address. A connection that has taken the last
    // descriptor is only told so.
    ConnectionId on_accepted(const std::optional<Address>& source, bool took_the_last, Time now);
    void on_connected(ConnectionId id, Time now);
    /// How much to read from the connection at most; 0 if it is no longer the switchboard's.
    [[nodiscard]] std::size_t wanted(ConnectionId id) const;
    void on_bytes(ConnectionId id, Bytes bytes, Time now);
    /// No error: the other end hung up.
    void on_closed(ConnectionId id, std::error_code error, Time now);
    /// Frees a descriptor, if a stranger holds one.
    bool evict_stranger(Time now);

    // From the clock.
    [[nodiscard]] Time next_event() const noexcept;
    void on_time(Time now);

    [[nodiscard]] const Settings& settings() const noexcept { return settings_; }

private:
    struct Call {
        ConnectionId id;
        Handshake handshake;
        Peer* peer = nullptr;
        const Carrier* carrier = nullptr;
        std::optional<Route> route{};         // If this end dialed.
        std::optional<std::size_t> runner{};  // If that was in a race.
        std::optional<Address> source{};
        Generation lane = 0;  // If it has been granted as one.
        Time spoke_at{};
        bool told_to_wait = false;
        bool took_the_last = false;
    };

    Peer& peer_named(const Name& name);
    [[nodiscard]] bool may_dial_us(const Peer& peer) const;
    void judge_carrier(Peer& peer, bool worked, Time now) const;
    void replace_link(Peer& peer, const Break& broke, Time now);
    void seek_link(Peer& peer, Time now);
    void enter(Peer& peer, Peer::State state, Time now);
    void end(Peer& peer, Peer::Ending ending, Time now);
    void inquire_about_jobs(Time now);
    Time attend_to_race(Peer& peer, Time now);
    void drop_newer_attempts(Peer& peer, std::size_t runner);
    void attend(Peer& peer, Time now);
    [[nodiscard]] bool leads(const Peer& peer) const { return settings_.self.name < peer.name; }

    void scout_from_new_link(Peer& peer, Time now) const;
    Time attend_to_rails(Peer& peer, Time now);
    void dial_rail(Peer& peer, RailNumber rail, Time now);
    bool has_use_for(const Call& call, Time now);
    void on_rail_proven(Call& call, Time now);
    void take_out_of_service(Peer& peer, RailNumber rail, bool stalled, Time now);
    void settle_rail(Peer& peer, RailNumber rail, RailNews news);
    void close_rails(Peer& peer, bool peer_is_lost, Time now);

    void dial(Peer& peer, const Route& route, Purpose purpose, std::optional<std::size_t> runner,
              Time now);
    void place(Call& call, Time now);
    void admit(Call& call, Time now);
    void on_proven(Call& call, Time now);
    void learn_of_host(Call& call);
    [[nodiscard]] bool is_grant_stuck(const Peer& peer, Time now) const;
    void on_refused(Call& call, Time now);
    void grant(Call& call, Time now);
    void confirm(Call& call, Time now);
    void on_confirmed(Call& call, Time now);
    void commit_to(Call& call, Generation generation, Time now);
    void establish(Call& call, Time now);
    void expire(Call& call, Time now);
    bool say(Call& call, const Packet& packet, Time now);
    void refuse(Call& call, Refusal refusal, Time now);
    void fail_to_join(Call& call, std::error_code error, Time now);
    void fail(Call& call, const Outcome& outcome, Time now);
    void forget(Call& call);
    [[nodiscard]] const Carrier* carrier_named(const std::string& name) const;

    Settings settings_;
    Wires& wires_;
    std::minstd_rand seeds_;
    bool closing_ = false;

    std::map<std::string, std::uint32_t> job_sizes_;
    std::map<HostIdentity, KnownHost> hosts_;  // Those that have been reached.
    std::map<Name, Peer> peers_;
    std::map<ConnectionId, Call> calls_;
    ConnectionId last_id_ = 0;
    std::set<ConnectionId> strangers_;
    std::set<ConnectionId> unplaced_;  // Parked under a name that no added job has.
    Time next_inquiry_ = never;        // About the jobs of those.
    Agenda<Peer*> peer_agenda_;
    Agenda<ConnectionId> call_agenda_;
};

}  // namespace ferry::wireup
