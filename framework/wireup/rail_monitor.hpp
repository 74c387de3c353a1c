// The rails to one peer that has several, or has a fabric: which one the session should be on,
// which get lanes for striping, and which are down. It does no I/O and reads no clock, and nothing
// here can end the peer. The connection manager runs it, on the progress thread.
#pragma once

#include "framework/net/known_host.hpp"
#include "framework/wireup/rail_state.hpp"

namespace ferry::wireup {

/// Each `down` is followed by one of the next three. A rail may be down only because a lane on it
/// was closed. It has `failed` once it has gone silent, and that lasts until it is `proven`.
enum class RailEvent { down, recovered, given_up, down_at_close, failed, proven };

/// A method that takes a rail does nothing for no_rail, unless it returns something.
class RailMonitor {
public:
    using Report = std::function<void(const net::Rail&, RailEvent)>;

    void start(const std::vector<net::Rail>& rails, Timeouts timeouts, Report report);
    /// No more dials are made. A peer that is lost as a whole has a message of its own.
    void close(bool peer_is_lost, Time now);

    [[nodiscard]] std::size_t size() const noexcept { return states_.size(); }
    [[nodiscard]] const net::Rail& operator[](RailNumber rail) const { return states_[rail].rail; }
    [[nodiscard]] RailNumber first_on_fabric() const noexcept { return first_on_fabric_; }
    [[nodiscard]] bool is_on_fabric(RailNumber rail) const noexcept {
        return rail >= first_on_fabric_ && rail < size();
    }
    /// For the data path of a rank of that job.
    [[nodiscard]] RailSet describe(const std::string& job) const;
    /// Whether a new connection on the rail could be of use.
    [[nodiscard]] bool is_open(RailNumber rail, Time now) const;
    /// Among each transport's routes, puts last those that are far or have just stalled.
    void reorder(std::vector<net::Route>& routes, const net::KnownHost* host, Time now) const;

    // The session's own link.
    /// The rail that it is on, or was on last.
    [[nodiscard]] RailNumber main_rail() const noexcept { return main_rail_; }
    /// That rail was not known to be the best when the link was made.
    [[nodiscard]] bool may_move() const noexcept { return may_move_; }
    [[nodiscard]] bool should_move_to(RailNumber rail) const {
        return (is_on_fabric(rail) ? states_[rail].lane_works : is_free(rail)) && is_better(rail);
    }
    /// For a new link over the fabric: the best rail that is up, or else the one longest untried.
    [[nodiscard]] RailNumber best_fabric_rail(Time now) const;
    [[nodiscard]] bool has_fabric_rail_up() const;
    /// One end could not use its port.
    void on_join_failed(RailNumber rail, Time now);
    void on_main_link(RailNumber rail, const net::KnownHost& host, Time now);
    void on_main_link_lost(bool stalled, Time now) { mark_down(main_rail_, stalled, now); }
    /// The session is moving to a better rail, so the old one has not failed.
    void leave_main_rail() noexcept { main_rail_ = no_rail; }

    // Lanes.
    /// For the leader: the new lane's number, or 0 if the rail is taken or no lane is wanted.
    Generation grant_lane(RailNumber rail, bool peer_wants_it);
    void accept_lane(LaneName lane) {
        states_[lane.rail].lane = lane.number;
        states_[lane.rail].lane_works = false;
    }
    /// True if that has proven a rail of the fabric.
    bool on_lane_works(LaneName lane, Time now);
    /// False if the rail has another lane by now, or none.
    bool release_lane(LaneName lane);
    void on_lane_ended(LaneName lane, std::error_code error, Time now);

    // Dials and outages.
    /// The peer is in use, so for a while its idle rails are worth dialing.
    void probe(RailMask wanted_lanes, Time now);
    /// Starts the dials that are due, and reports lost rails. Returns when to call again.
    Time service(Time now, const std::function<void(RailNumber, Purpose)>& dial);
    void on_dial_failed(RailNumber rail, bool met_silence, Time now);
    void on_dial_ended(RailNumber rail) { states_[rail].dialing = false; }
    void on_established(RailNumber rail, Purpose purpose, Time now);
    /// A handshake has passed over the rail, which proves nothing if it is a fabric's.
    void mark_up(RailNumber rail) {
        if (!is_on_fabric(rail)) prove(rail);
    }
    /// The peer has had no link, so its rails could not be dialed until now.
    void restart_outages(Time now);
    /// The session has no use for any rail.
    void forget_outages();

private:
    [[nodiscard]] bool is_free(RailNumber rail) const;
    [[nodiscard]] bool wants_lane(RailNumber rail) const {
        return (wanted_lanes_ & mask_of(rail)) != 0;
    }
    [[nodiscard]] bool is_of_sessions_kind(RailNumber rail) const {
        return is_on_fabric(rail) == is_session_on_fabric_;
    }
    [[nodiscard]] bool is_better(RailNumber rail) const;
    [[nodiscard]] bool is_worth_dialing(RailNumber rail, Time now) const;
    void mark_down(RailNumber rail, bool stalled, Time now);
    void fail(RailNumber rail);
    void prove(RailNumber rail);
    void end_outage(RailNumber rail, RailEvent event);

    std::vector<RailState> states_;
    Report report_;
    const net::KnownHost* host_ = nullptr;  // Once there has been a link.
    Duration lost_after_{};
    Time probes_until_{};
    Generation lanes_granted_ = 0;
    RailNumber main_rail_ = no_rail;
    RailNumber first_on_fabric_ = 0;
    bool is_session_on_fabric_ = false;  // Or is expected to be, until it has a link.
    bool may_move_ = false;
    RailMask wanted_lanes_ = 0;
    bool closed_ = false;
};

}  // namespace ferry::wireup
