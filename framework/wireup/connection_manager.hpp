// The connection state machine. For every peer it decides what to look up and dial, which
// connections to admit, and which of them becomes the link. Events and the time go in, and actions
// come out through CmIo. It does no I/O and reads no clock, and runs on the progress thread.
//
// connection_manager_peers.cpp has the life cycle of a peer, including reconnection.
// connection_manager_handshake.cpp takes each connection through its handshake.
// connection_manager_introduction.cpp exchanges records where there is no modex,
// connection_manager_fabric.cpp chooses among a fabric's ports, and connection_manager_limits.cpp
// suspends links when descriptors or queue pairs run short.
#pragma once

#include <deque>

#include "framework/wireup/cm_io.hpp"
#include "framework/wireup/commands.hpp"
#include "framework/wireup/survey.hpp"
#include "framework/wireup/timer_queue.hpp"

namespace ferry::wireup {

class ConnectionManager {
public:
    /// A stranger is an accepted connection that has not sent a valid hello. Beyond this many, the
    /// oldest is closed: a real peer sends its hello at once, and would retry anyway.
    static constexpr std::size_t max_strangers = 256;

    ConnectionManager(CmSettings settings, CmIo& io);

    /// Commands come from the host program, the data path and the modex.
    void execute(const CmCommand& command, Time now);
    /// True after a Close, once no peer can complete a link that has not been established here.
    [[nodiscard]] bool is_close_done() const noexcept;

    // Socket events. A Unix socket has no source address. A connection that took the last free
    // descriptor is refused, with that reason.
    ConnectionId on_accepted(const std::optional<net::Address>& source, bool took_last_descriptor,
                             Time now);
    void on_connected(ConnectionId id, Time now);
    /// The most bytes to read from the connection, or 0 if it is no longer pending.
    [[nodiscard]] std::size_t wanted(ConnectionId id) const;
    void on_bytes(ConnectionId id, Bytes bytes, Time now);
    /// An empty `error` means that the other end closed the connection.
    void on_closed(ConnectionId id, std::error_code error, Time now);
    /// Call before each accept. True if it should wait, since a descriptor is about to be freed.
    bool defers_accepts(Time now);
    /// Frees a descriptor, if a stranger holds one.
    bool evict_stranger(Time now);

    // Timers. Call on_time() no later than next_event().
    [[nodiscard]] Time next_event() const noexcept;
    void on_time(Time now);

    [[nodiscard]] const CmSettings& settings() const noexcept { return settings_; }

private:
    struct PendingConnection {
        /// How far it has come, as the outcome if it gets no further.
        [[nodiscard]] Outcome stage() const noexcept;

        ConnectionId id;
        Handshake handshake;
        Peer* peer = nullptr;
        const net::Transport* transport = nullptr;
        std::optional<net::Route> route{};       // If this end dialed.
        std::optional<std::size_t> candidate{};  // If the peer's Dialer started it.
        Survey::Probe* probe = nullptr;          // If a survey did. It then has no `peer`.
        std::optional<net::Address> source{};
        Generation lane = 0;               // If it has been granted as one.
        RailNumber fabric_rail = no_rail;  // Once it has been granted, if it is to use a fabric.
        Time sent_at{};
        bool told_to_wait = false;
        bool took_last_descriptor = false;
    };

    void on_command(const Name& name, CmCommand::AddJob job, Time now);
    void on_command(const Name& /*none*/, const CmCommand::Close& close, Time now);
    void on_command(const Name& /*none*/, const CmCommand::StartSurvey& start, Time now);
    static void on_command(Peer& peer, const CmCommand::AddAddress& added, Time now);
    void on_command(Peer& peer, CmCommand::Connect /*command*/, Time now);
    void on_command(Peer& peer, const CmCommand::LinkBroke& broke, Time now);
    void on_command(Peer& peer, const CmCommand::LinkStalled& stalled, Time now);
    void on_command(Peer& peer, CmCommand::LinkRecovered recovered, Time now);
    void on_command(Peer& peer, CmCommand::ProbeRails probe, Time now);
    void on_command(Peer& peer, CmCommand::LinkSuspended suspended, Time now);
    void on_command(Peer& peer, CmCommand::LaneWorks works, Time now);
    void on_command(Peer& peer, CmCommand::LaneEnded ended, Time now);
    void on_command(Peer& peer, CmCommand::SessionEnded ended, Time now);
    void on_command(Peer& peer, const CmCommand::RecordArrived& arrived, Time now);

    Peer& peer_named(const Name& name);
    void adopt_record(Peer& peer, net::ModexRecord record, Time now);
    [[nodiscard]] bool may_dial_us(const Peer& peer) const;
    void update_transport_health(Peer& peer, bool worked, Time now) const;
    void replace_link(Peer& peer, const LinkBreak& broke, Time now);
    void seek_link(Peer& peer, Time now);
    void enter(Peer& peer, Peer::State state, Time now);
    void give_up(Peer& peer, Peer::Ending ending, Time now);
    void inquire_about_jobs(Time now);
    Time service_dialer(Peer& peer, Time now);
    void drop_newer_attempts(Peer& peer, std::size_t candidate);
    void service(Peer& peer, Time now);
    [[nodiscard]] bool leads(const Peer& peer) const { return settings_.self.name < peer.name; }
    Time service_rails(Peer& peer, Time now);
    bool service(Survey& survey, Time now);

    [[nodiscard]] std::vector<net::Route> introduction_routes(const net::ModexRecord& peer) const;
    void send_introduction(PendingConnection& conn, Time now);
    void answer_introduction(PendingConnection& conn, Time now);
    void finish_introduction(PendingConnection& conn, Time now);
    void on_introduced(Peer& peer, net::ModexRecord record, Time now);

    [[nodiscard]] const net::Transport* fabric() const;
    std::vector<net::Rail> find_rails(Peer& peer);
    void disable(Peer& peer, const net::Transport& transport) const;
    static void note_fabric_fault(Peer& peer, RailNumber rail, std::error_code error);
    void dial_fabric_rail(Peer& peer, RailNumber rail, Purpose purpose, Time now);
    bool use_rail(PendingConnection& conn, RailNumber rail);
    static Outcome on_fabric_join_failed(PendingConnection& conn, const Outcome& outcome, Time now);

    Time service_suspended(Peer& peer, Time now);
    bool queue_for_room(Peer& peer, Time now);
    [[nodiscard]] bool dials_fabric(const Peer& peer) const;
    bool has_room_for(const Peer& peer, std::size_t promised);
    void make_room(std::size_t links, Time now);
    void serve_queue(Time now);

    PendingConnection& add_outbound(const net::ModexRecord& peer, const net::Route& route,
                                    Purpose purpose);
    bool connect(PendingConnection& conn, Duration timeout, Time now);
    void dial(Peer& peer, const net::Route& route, Purpose purpose,
              std::optional<std::size_t> candidate, Time now);
    void identify(PendingConnection& conn, Time now);
    void admit(PendingConnection& conn, Time now);
    void on_authenticated(PendingConnection& conn, Time now);
    bool wants_lane_or_probe(const PendingConnection& conn, Time now);
    void on_lane_or_probe_authenticated(PendingConnection& conn, Time now);
    void learn_of_host(PendingConnection& conn);
    [[nodiscard]] bool is_grant_stuck(const Peer& peer, Time now) const;
    void on_rejected(PendingConnection& conn, Time now);
    void grant(PendingConnection& conn, Time now);
    void confirm(PendingConnection& conn, Time now);
    void on_confirmed(PendingConnection& conn, Time now);
    void commit_to(PendingConnection& conn, Generation generation, Time now);
    void establish(PendingConnection& conn, Time now);
    void expire(PendingConnection& conn, Time now);
    bool send(PendingConnection& conn, const Packet& packet, Time now, Bytes padding = {});
    void reject(PendingConnection& conn, RejectReason reject_reason, Time now);
    void fail_to_join(PendingConnection& conn, std::error_code error, Time now);
    void close_failed(PendingConnection& conn, Outcome outcome, Time now);
    void hang_up(PendingConnection& conn);
    void forget(PendingConnection& conn);
    [[nodiscard]] const net::Transport* transport_named(const std::string& name) const;

    CmSettings settings_;
    CmIo& io_;
    std::minstd_rand seeds_;
    bool closing_ = false;

    JobTable jobs_;
    std::map<net::HostIdentity, net::KnownHost> hosts_;  // Those that have been reached.
    std::map<Name, Peer> peers_;
    std::map<ConnectionId, PendingConnection> connections_;
    ConnectionId last_id_ = 0;
    std::set<ConnectionId> awaiting_hello_;
    std::set<ConnectionId> awaiting_job_;  // Their hellos name a rank that no added job has.
    Time next_inquiry_ = never;            // When to ask about their jobs.
    std::vector<std::shared_ptr<Survey>> surveys_;
    Time next_survey_ = never;
    std::deque<Peer*> awaiting_room_;
    std::size_t network_links_ = 0;  // Those that could be suspended.
    std::size_t room_wanted_ = 0;    // For inbound connections, since the last suspension.
    Time last_suspension_{};
    Time next_suspension_ = never;
    TimerQueue<Peer*> peer_timers_;
    TimerQueue<ConnectionId> connection_timers_;
};

}  // namespace ferry::wireup
