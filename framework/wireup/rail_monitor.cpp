#include "framework/wireup/rail_monitor.hpp"

#include <algorithm>

namespace ferry::wireup {
namespace {

using namespace std::chrono_literals;

// The data path asks for probes each second while it uses the peer, so an idle peer costs no dials.
constexpr Duration probe_period = 3s;
// A rail that was only reset has been proven again long before this.
constexpr Duration shortest_reported_outage = 1s;

}  // namespace

void RailMonitor::start(const std::vector<net::Rail>& rails, Timeouts timeouts, Report report) {
    for (const net::Rail& rail : rails) states_.emplace_back(rail, timeouts);
    first_on_fabric_ = RailNumber(
        std::ranges::count_if(rails, [](const net::Rail& rail) { return !rail.fabric; }));
    is_session_on_fabric_ = first_on_fabric_ < size();
    lost_after_ = timeouts.connect;
    report_ = std::move(report);
}

void RailMonitor::close(bool peer_is_lost, Time now) {
    closed_ = true;
    for (RailNumber rail = 0; rail < RailNumber(size()); ++rail) {
        const bool lost = !peer_is_lost && states_[rail].is_surely_down() &&
                          states_[rail].down_since() <= now - shortest_reported_outage;
        end_outage(rail, lost ? RailEvent::down_at_close : RailEvent::recovered);
    }
}

RailSet RailMonitor::describe(const std::string& job) const {
    RailSet rails{size(), main_rail_, first_on_fabric_};
    for (RailNumber i = 0; i < RailNumber(size()); ++i) {
        const net::Rail& rail = states_[i].rail;
        const net::Rail& best = states_[rail.fabric ? first_on_fabric_ : 0].rail;
        const bool is_slow =
            rail.speed() > 0 && rail.speed() < min_rail_bandwidth_ratio * best.speed();
        if (is_of_sessions_kind(i)) rails.for_striping |= mask_of(i);
        const std::string name = job + " " + rail.our_name() + " " + rail.their_name();
        rails.ids[i] = is_slow ? 0 : std::hash<std::string>()(name) | 1;
    }
    if (std::has_single_bit(rails.for_striping)) rails.for_striping = 0;
    return rails;
}

bool RailMonitor::is_open(RailNumber rail, Time now) const {
    return !closed_ && !states_[rail].is_held_down(now);
}

void RailMonitor::reorder(std::vector<net::Route>& routes, const net::KnownHost* host,
                          Time now) const {
    std::vector<net::Rail> rails(size());
    std::ranges::transform(states_, rails.begin(), &RailState::rail);
    for (auto first = routes.begin(); first != routes.end();) {
        const auto last = std::find_if(first, routes.end(), [&](const net::Route& route) {
            return route.transport.name != first->transport.name;
        });
        if (host != nullptr) host->reorder({first, last}, rails);
        std::stable_partition(first, last, [&](const net::Route& route) {
            return route.rail == no_rail || !states_[route.rail].is_held_down(now);
        });
        first = last;
    }
}

// A rail that may be far is probed at once. The data path would ask only after a second, which is
// many round trips on the wrong rail.
void RailMonitor::on_main_link(RailNumber rail, const net::KnownHost& host, Time now) {
    host_ = &host;
    main_rail_ = rail;
    is_session_on_fabric_ = is_on_fabric(rail);
    for (RailNumber each = 0; each < RailNumber(size()); ++each) {
        if (each == rail || !is_of_sessions_kind(each)) end_outage(each, RailEvent::recovered);
    }
    if (is_session_on_fabric_) {
        prove(rail);
        may_move_ = is_better(first_on_fabric_);
        return;
    }
    const auto may_be_nearer = [&](const RailState& each) {
        return host.is_nearer(each.rail, states_[rail].rail).value_or(true);
    };
    const bool may_be_far = rail != no_rail && std::ranges::any_of(states_, may_be_nearer);
    may_move_ = rail != 0 || may_be_far || first_on_fabric_ < size();
    if (may_be_far) probe(0, now);
}

RailNumber RailMonitor::best_fabric_rail(Time now) const {
    const auto best = std::ranges::min_element(
        std::span(states_).subspan(first_on_fabric_), {}, [now](const RailState& each) {
            const bool is_up = !each.is_down() && !each.is_held_down(now);
            return std::pair(!each.lane_works, is_up ? Time() : each.next_dial());
        });
    return first_on_fabric_ < size() ? RailNumber(&*best - states_.data()) : no_rail;
}

bool RailMonitor::has_fabric_rail_up() const {
    return is_session_on_fabric_ &&
           !std::ranges::all_of(std::span(states_).subspan(first_on_fabric_), &RailState::is_down);
}

// A dial that is refused costs little, so it has its own, shorter back-off.
void RailMonitor::on_join_failed(RailNumber rail, Time now) {
    if (!is_session_on_fabric_) return;
    mark_down(rail, false, now);
    fail(rail);
}

bool RailMonitor::on_lane_works(LaneName lane, Time now) {
    if (!is_on_fabric(lane.rail) || states_[lane.rail].lane != lane.number) return false;
    states_[lane.rail].lane_works = true;
    prove(lane.rail);
    probe(0, now);
    return true;
}

Generation RailMonitor::grant_lane(RailNumber rail, bool peer_wants_it) {
    if (!is_free(rail) || !(wants_lane(rail) || peer_wants_it)) return 0;
    return states_[rail].lane = ++lanes_granted_;
}

bool RailMonitor::release_lane(LaneName lane) {
    RailState& state = states_.at(lane.rail);
    if (state.lane != lane.number) return false;
    state.lane_works = false;
    return std::exchange(state.lane, 0) != 0;
}

// A failure on a fabric takes seconds to show, so it counts as a stall. A plain reset of a lane
// that had worked is how the peer closes it.
void RailMonitor::on_lane_ended(LaneName lane, std::error_code error, Time now) {
    const bool was_closed = !error || (states_.at(lane.rail).lane_works &&
                                       error == make_error_code(std::errc::connection_reset));
    if (release_lane(lane) && lane.rail != main_rail_)
        mark_down(lane.rail, is_on_fabric(lane.rail) ? !was_closed : is_stall(error), now);
}

void RailMonitor::on_dial_failed(RailNumber rail, bool met_silence, Time now) {
    states_[rail].dial_failed(now);
    if (met_silence && states_[rail].is_down() && !is_on_fabric(rail)) fail(rail);
}

void RailMonitor::probe(RailMask wanted_lanes, Time now) {
    wanted_lanes_ |= wanted_lanes;
    probes_until_ = now + probe_period;
}

Time RailMonitor::service(Time now, const std::function<void(RailNumber, Purpose)>& dial) {
    Time next = never;
    for (RailNumber rail = 0; rail < RailNumber(size()) && !closed_; ++rail) {
        RailState& state = states_[rail];
        if (state.is_down()) {
            const Time lost_at = state.down_since() + lost_after_;
            now >= lost_at ? end_outage(rail, state.is_surely_down() ? RailEvent::given_up
                                                                     : RailEvent::recovered)
                           : void(next = std::min(next, lost_at));
        }
        const bool is_move = is_on_fabric(rail) && should_move_to(rail);
        if (!(is_free(rail) || is_move) || state.dialing || !is_worth_dialing(rail, now)) continue;
        state.dialing = now >= state.next_dial();
        const bool needs_lane = is_on_fabric(rail) ? !is_move : wants_lane(rail);
        if (state.dialing) dial(rail, needs_lane ? Purpose::lane : Purpose::probe);
        if (!state.dialing) next = std::min(next, state.next_dial());  // It may fail at once.
    }
    return next;
}

void RailMonitor::on_established(RailNumber rail, Purpose purpose, Time now) {
    mark_up(rail);
    if (rail != no_rail) states_[rail].entered_service(purpose, now);
}

void RailMonitor::restart_outages(Time now) {
    for (RailState& state : states_) state.restart_outage(now);
}

void RailMonitor::forget_outages() {
    for (RailNumber rail = 0; rail < RailNumber(size()); ++rail)
        end_outage(rail, RailEvent::recovered);
}

bool RailMonitor::is_free(RailNumber rail) const {
    return rail != main_rail_ && states_[rail].lane == 0;
}

bool RailMonitor::is_worth_dialing(RailNumber rail, Time now) const {
    const bool is_of_use = (wants_lane(rail) && is_of_sessions_kind(rail)) || is_better(rail);
    return states_[rail].is_down() || (now < probes_until_ && is_of_use);
}

// A bridge may be an overlay, and so no better than an interface that belongs to no rail. A rail
// that may be nearer counts as better until it has been measured, so that it is dialed.
bool RailMonitor::is_better(RailNumber rail) const {
    const net::Rail& offered = states_[rail].rail;
    if (is_session_on_fabric_)
        return offered.fabric && main_rail_ != no_rail &&
               offered.speed() > states_[main_rail_].rail.speed();
    if (offered.fabric) return true;
    if (main_rail_ == no_rail) return !offered.is_bridged();
    if (host_->is_nearer(offered, states_[main_rail_].rail).value_or(true)) return true;
    // Avoid a rail that the session would leave again for a nearer one, or it could cycle.
    return rail < main_rail_ && std::ranges::none_of(states_, [&](const RailState& each) {
               return host_->is_nearer(each.rail, offered).value_or(false);
           });
}

void RailMonitor::mark_down(RailNumber rail, bool stalled, Time now) {
    if (rail == no_rail || closed_) return;
    RailState& state = states_[rail];
    if (!state.is_down()) report_(state.rail, RailEvent::down);
    state.left_service(stalled, now);
    if (stalled && state.can_be_probed() && is_of_sessions_kind(rail)) fail(rail);
    // A lane that is still on the rail will report for itself.
    if (state.lane != 0 || !state.can_be_probed() || !is_of_sessions_kind(rail))
        end_outage(rail, RailEvent::recovered);
}

void RailMonitor::fail(RailNumber rail) {
    if (!closed_ && !std::exchange(states_[rail].has_failed, true))
        report_(states_[rail].rail, RailEvent::failed);
}

void RailMonitor::prove(RailNumber rail) {
    end_outage(rail, RailEvent::recovered);
    if (rail != no_rail && std::exchange(states_[rail].has_failed, false))
        report_(states_[rail].rail, RailEvent::proven);
}

void RailMonitor::end_outage(RailNumber rail, RailEvent event) {
    if (rail == no_rail || !states_[rail].is_down()) return;
    states_[rail].end_outage();
    report_(states_[rail].rail, event);
}

}  // namespace ferry::wireup
