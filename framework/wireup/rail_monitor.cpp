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
    lost_after_ = timeouts.connect;
    report_ = std::move(report);
}

void RailMonitor::close(bool peer_is_lost, Time now) {
    closed_ = true;
    for (RailNumber rail = 0; rail < RailNumber(size()); ++rail) {
        const bool lost =
            !peer_is_lost && states_[rail].down_since() <= now - shortest_reported_outage;
        end_outage(rail, lost ? RailEvent::down_at_close : RailEvent::recovered);
    }
}

RailSet RailMonitor::describe(const std::string& job) const {
    RailSet rails{size(), main_rail_};
    for (std::size_t i = 0; i < size(); ++i) {
        const net::Rail& rail = states_[i].rail;
        const bool is_slow =
            rail.speed() > 0 && rail.speed() < min_rail_bandwidth_ratio * states_[0].rail.speed();
        const std::string name =
            job + " " + rail.ours.address.text() + " " + rail.theirs.address.text();
        rails.ids[i] = is_slow ? 0 : std::hash<std::string>()(name) | 1;
    }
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
    const auto may_be_nearer = [&](const RailState& each) {
        return host.is_nearer(each.rail, states_[rail].rail).value_or(true);
    };
    const bool may_be_far = rail != no_rail && std::ranges::any_of(states_, may_be_nearer);
    may_move_ = rail != 0 || may_be_far;
    if (may_be_far) probe(0, now);
}

Generation RailMonitor::grant_lane(RailNumber rail, bool peer_wants_it) {
    if (!is_free(rail) || !(wants_lane(rail) || peer_wants_it)) return 0;
    return states_[rail].lane = ++lanes_granted_;
}

bool RailMonitor::release_lane(LaneName lane) {
    Generation& held = states_.at(lane.rail).lane;
    return held == lane.number && std::exchange(held, 0) != 0;
}

void RailMonitor::on_lane_ended(LaneName lane, bool stalled, Time now) {
    if (release_lane(lane) && lane.rail != main_rail_) mark_down(lane.rail, stalled, now);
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
            now >= lost_at ? end_outage(rail, RailEvent::given_up)
                           : void(next = std::min(next, lost_at));
        }
        const bool is_of_use = now < probes_until_ && (wants_lane(rail) || is_better(rail));
        if (!is_free(rail) || state.dialing || !(is_of_use || state.is_down())) continue;
        state.dialing = now >= state.next_dial();
        if (state.dialing) dial(rail, wants_lane(rail) ? Purpose::lane : Purpose::probe);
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
    for (RailNumber rail = 0; rail < RailNumber(size()); ++rail) mark_up(rail);
}

bool RailMonitor::is_free(RailNumber rail) const {
    return rail != main_rail_ && states_[rail].lane == 0;
}

// A bridge may be an overlay, and so no better than an interface that belongs to no rail. A rail
// that may be nearer counts as better until it has been measured, so that it is dialed.
bool RailMonitor::is_better(RailNumber rail) const {
    const net::Rail& offered = states_[rail].rail;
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
    // A lane that is still on the rail will report for itself.
    if (state.lane != 0 || !state.can_be_probed()) mark_up(rail);
}

void RailMonitor::end_outage(RailNumber rail, RailEvent event) {
    if (rail == no_rail || !states_[rail].is_down()) return;
    states_[rail].end_outage();
    report_(states_[rail].rail, event);
}

}  // namespace ferry::wireup
