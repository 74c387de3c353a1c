#include "framework/wireup/survey.hpp"

#include "framework/wireup/explain/diagnosis.hpp"

namespace ferry::wireup {
namespace {

// A peer with too many connections drops those that are slow to send a hello, so a probe that is
// dropped is dialed again.
constexpr unsigned max_hang_ups = 3;
constexpr std::size_t fewest_connections = 4;

ferry_path_state state_of(const Survey::Probe& probe) {
    using Cause = Outcome::Cause;
    const Outcome& outcome = probe.outcome;
    if (probe.source) return probe.route.small_mss ? FERRY_PATH_NARROW : FERRY_PATH_WORKS;
    if (outcome.lacked_descriptors()) return FERRY_PATH_NO_DESCRIPTORS;
    if (outcome.dropped_large_packets()) return FERRY_PATH_DROPS_LARGE;
    if (outcome.reject_reason == RejectReason::source) return FERRY_PATH_REWRITTEN;
    if (outcome.error == std::errc::timed_out) return FERRY_PATH_NO_ANSWER;
    if (is_stall(outcome.error)) return FERRY_PATH_NO_ROUTE;
    switch (outcome.cause) {
        case Cause::untried: return FERRY_PATH_UNTRIED;
        case Cause::no_answer: return FERRY_PATH_NO_ANSWER;
        case Cause::silent:
        case Cause::told_to_wait: return FERRY_PATH_STALLED;
        case Cause::bad_handshake: return FERRY_PATH_WRONG_PROCESS;
        default: return FERRY_PATH_REJECTED;
    }
}

// The outcome of a probe that works is only the last stage that it went through.
help::Text detail_of(const Survey::Probe& probe) {
    if (!probe.source) return describe(probe.outcome);
    return probe.route.small_mss ? describe(Outcome::of(RejectReason::large_packets))
                                 : help::render("outcome-works");
}

ferry_path_state state_of(net::Omission::Reason reason) {
    using Reason = net::Omission::Reason;
    if (reason == Reason::own_address) return FERRY_PATH_OWN_ADDRESS;
    return reason == Reason::no_interface ? FERRY_PATH_NO_INTERFACE : FERRY_PATH_UNTRIED;
}

}  // namespace

// All network components use the same handshake, so any that both ends have will do.
void Survey::add(ferry_endpoint* endpoint, net::ModexRecord record) {
    const auto transport = std::ranges::find_if(
        settings_.transports, [&](const auto& each) { return each.shares_network_with(record); });
    if (transport == settings_.transports.end()) return;
    const net::ModexRecord& peer = records_.emplace_back(std::move(record));
    const auto routes = rank_routes({*transport}, settings_.nics, settings_.self, peer);
    std::map<net::Address, Probe*> best;
    for (const net::Route& route : routes) {
        Probe& probe = probes_.emplace_back(Probe{*this, endpoint, peer, route});
        probe.route.rail = no_rail;  // So that the peer's rail monitor ignores it.
        probe.best = best.try_emplace(route.address, &probe).first->second;
        waiting_.push_back(&probe);
    }
    for (const auto& [address, reason] : omissions(routes, settings_.nics, peer))
        omitted_.push_back({{*this, endpoint, peer, {.address = address}}, reason});
}

void Survey::report(ferry_path_handler* found, void* user) const {
    const auto report = [&](const Probe& probe, ferry_path_state state, const help::Text& detail) {
        const net::Address& address = probe.route.address;
        const auto nic = std::ranges::find_if(
            settings_.nics, [&](const net::Nic& each) { return each.subnet.contains(address); });
        const std::string subnet = nic == settings_.nics.end() ? "" : nic->subnet.masked().text();
        const std::string source = probe.source ? probe.source->text() : "";
        const std::string text = address.text();
        const ferry_path path{probe.endpoint, text.c_str(), probe.peer.port,     subnet.c_str(),
                              source.c_str(), state,        detail.str().c_str()};
        found(user, &path);
    };
    for (const Probe& probe : probes_) {
        if (probe.best == &probe) report(probe, state_of(probe), detail_of(probe));
    }
    for (const auto& [probe, reason] : omitted_) report(probe, state_of(reason), describe(reason));
}

void Survey::start(Time now, Duration timeout) noexcept {
    deadline_ = now + timeout;
    last_dial_ = deadline_ - std::min(min_connect_time, timeout / 2);
}

Survey::Probe* Survey::start_next(Time now) {
    while (!waiting_.empty() && (now >= last_dial_ || waiting_.front()->best->source))
        waiting_.pop_front();
    if (waiting_.empty() || open_ >= limit_) return nullptr;
    Probe* probe = waiting_.front();
    waiting_.pop_front();
    ++open_;
    return probe;
}

void Survey::limit_connections() noexcept {
    limit_ = std::max(open_, fewest_connections);
}

void Survey::proven(Probe& probe, const std::optional<net::Address>& source) noexcept {
    --open_;
    probe.best->source = source;
    probe.best->route.small_mss = probe.route.small_mss;
}

void Survey::failed(Probe& probe, const Outcome& outcome) {
    --open_;
    // A retry that only runs out of time says less than the dropped packets before it.
    const bool ran_out_of_time =
        outcome.cause == Outcome::Cause::no_answer || outcome.cause == Outcome::Cause::silent;
    if (probe.best->source || (ran_out_of_time && probe.outcome.dropped_large_packets())) return;
    const Outcome before = std::exchange(probe.outcome, outcome);
    if (outcome.dropped_large_packets() && !probe.route.small_mss) {
        probe.route.small_mss = outcome.needs_small_mss_after(before);
        waiting_.push_front(&probe);
    }
    if (outcome.was_cut() && ++probe.hang_ups < max_hang_ups) waiting_.push_back(&probe);
}

bool Survey::is_over(Time now) const noexcept {
    const auto is_in_outage = [](const Probe& each) {
        return each.connection != 0 && !each.best->source;
    };
    return now >= deadline_ || (waiting_.empty() && std::ranges::none_of(probes_, is_in_outage));
}

}  // namespace ferry::wireup
