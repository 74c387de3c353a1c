// The rails to one peer that has several: which one the session should be on, which get lanes for
// striping, and which are down. It does no I/O and reads no clock, and nothing here can end the
// peer. The connection manager runs it, on the progress thread.
#pragma once

#include "framework/net/known_host.hpp"
#include "framework/wireup/rail_state.hpp"

namespace ferry::wireup {

/// Each `down` is followed by one of the others.
enum class RailEvent { down, recovered, given_up, down_at_close };

/// A method that takes a rail does nothing for no_rail, unless it returns something.
class RailMonitor {
public:
    using Report = std::function<void(const net::Rail&, RailEvent)>;

    void start(const std::vector<net::Rail>& rails, Timeouts timeouts, Report report);
    /// No more dials are made. A peer that is lost as a whole has a message of its own.
    void close(bool peer_is_lost, Time now);

    [[nodiscard]] std::size_t size() const noexcept { return states_.size(); }
    [[nodiscard]] const net::Rail& operator[](RailNumber rail) const { return states_[rail].rail; }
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
        return is_free(rail) && is_better(rail);
    }
    void on_main_link(RailNumber rail, const net::KnownHost& host, Time now);
    void on_main_link_lost(bool stalled, Time now) { mark_down(main_rail_, stalled, now); }
    /// The session is moving to a better rail, so the old one has not failed.
    void leave_main_rail() noexcept { main_rail_ = no_rail; }

    // Lanes.
    /// For the leader: the new lane's number, or 0 if the rail is taken or no lane is wanted.
    Generation grant_lane(RailNumber rail, bool peer_wants_it);
    void accept_lane(LaneName lane) { states_[lane.rail].lane = lane.number; }
    /// False if the rail has another lane by now, or none.
    bool release_lane(LaneName lane);
    void on_lane_ended(LaneName lane, bool stalled, Time now);

    // Dials and outages.
    /// The peer is in use, so for a while its idle rails are worth dialing.
    void probe(RailMask wanted_lanes, Time now);
    /// Starts the dials that are due, and reports lost rails. Returns when to call again.
    Time service(Time now, const std::function<void(RailNumber, Purpose)>& dial);
    void on_dial_failed(RailNumber rail, Time now) { states_[rail].dial_failed(now); }
    void on_dial_ended(RailNumber rail) { states_[rail].dialing = false; }
    void on_established(RailNumber rail, Purpose purpose, Time now);
    /// A handshake has passed over the rail.
    void mark_up(RailNumber rail) { end_outage(rail, RailEvent::recovered); }
    /// The peer has had no link, so its rails could not be dialed until now.
    void restart_outages(Time now);
    /// The session is on a fabric, which has no rails.
    void forget_outages();

private:
    [[nodiscard]] bool is_free(RailNumber rail) const;
    [[nodiscard]] bool wants_lane(RailNumber rail) const {
        return (wanted_lanes_ & mask_of(rail)) != 0;
    }
    [[nodiscard]] bool is_better(RailNumber rail) const;
    void mark_down(RailNumber rail, bool stalled, Time now);
    void end_outage(RailNumber rail, RailEvent event);

    std::vector<RailState> states_;
    Report report_;
    const net::KnownHost* host_ = nullptr;  // Once there has been a link.
    Duration lost_after_{};
    Time probes_until_{};
    Generation lanes_granted_ = 0;
    RailNumber main_rail_ = no_rail;
    bool may_move_ = false;
    RailMask wanted_lanes_ = 0;
    bool closed_ = false;
};

}  // namespace ferry::wireup
