// Explains the choice of a link's route, under btl_base_verbose, and why a fabric is not used.
#include <algorithm>

#include "framework/base/strings.hpp"
#include "framework/net/socket.hpp"
#include "framework/wireup/explain/diagnosis.hpp"

namespace ferry::wireup {
namespace {

help::Text passed_over(std::string_view what, const help::Text& reason) {
    return help::render("passed-over", {{"what", what}, {"reason", reason}});
}

// Returns empty text if the component is eligible, so that the reason lies with its routes.
help::Text why_not(const mca::Candidate& candidate, const Peer& peer,
                   const net::ModexRecord& self) {
    if (!candidate.component) return candidate.unused_because;
    if (!contains(peer.record->components, candidate.name()))
        return help::render("passed-unshared");
    if (candidate.reach() == Reach::host && peer.record->host != self.host)
        return help::render("passed-other-host");
    if (peer.disabled != nullptr && peer.disabled->name == candidate.name())
        return help::render("passed-disabled");
    return {};
}

// If this end was dialing, its dialer has each route's outcome. Otherwise the peer chose.
help::Text why_not(const net::Route& route, const Peer& peer, bool has_dialed) {
    const std::span candidates =
        peer.dialer ? peer.dialer->candidates() : std::span<const Dialer::Candidate>();
    const auto candidate = std::ranges::find_if(
        candidates, [&](const Dialer::Candidate& each) { return each.route.is_same_as(route); });
    if (candidate == candidates.end() || candidate->outcome.cause == Outcome::Cause::untried)
        return help::render(has_dialed ? "passed-ranked-lower" : "passed-peer-chose");
    return candidate->failures > 0 ? describe(candidate->outcome) : help::render("passed-slower");
}

// Empty if nobody would have expected that component to serve.
help::Text why_passed_over(const mca::Candidate& better, const Peer& peer) {
    if (!better.component) return better.has_idle_port ? better.unused_because : help::Text();
    if (better.reach() != Reach::network || !better.file.plugin->capabilities.has_own_fabric)
        return {};
    if (!contains(peer.record->components, better.name())) return help::render("passed-unshared");
    return peer.fabric_fault.empty() ? help::render("passed-disabled")
                                     : help::Text::escape(peer.fabric_fault);
}

}  // namespace

std::optional<Fallback> explain_fallback(const Peer& peer, const net::Transport* before,
                                         const mca::Components& components) {
    for (const mca::Candidate& each : components.candidates()) {
        if (each.name() == peer.transport->name || peer.transport->reach != Reach::network) break;
        help::Text why = why_passed_over(each, peer);
        if (why.empty() && before != nullptr && before->name == each.name())
            why = help::render("passed-disabled");
        if (!why.empty()) return Fallback{each.name(), std::move(why)};
    }
    return std::nullopt;
}

help::Text explain_choice(const Peer& peer, const std::optional<net::Route>& dialed,
                          const Descriptor& socket, const CmSettings& settings,
                          const mca::Components& components) {
    std::vector<help::Text> lines;
    std::vector<net::Transport> eligible = settings.transports;
    for (const mca::Candidate& candidate : components.candidates()) {
        if (candidate.file.plugin != nullptr && candidate.reach() == Reach::process) continue;
        const help::Text reason = why_not(candidate, peer, settings.self);
        if (reason.empty()) continue;
        lines.push_back(passed_over(candidate.name(), reason));
        if (candidate.component)
            std::erase_if(eligible, [&](const net::Transport& each) {
                return each.name == candidate.name();
            });
    }
    const auto routes = net::rank_routes(eligible, settings.nics, settings.self, *peer.record);
    const std::optional<net::Address> ours = net::local_address(socket);
    const std::optional<net::Address> theirs = net::remote_address(socket);
    const auto is_in_use = [&](const net::Route& route) {
        if (dialed) return dialed->is_same_as(route);
        return route.transport.name == peer.transport->name &&
               (route.transport.reach == Reach::host || route.address == theirs);
    };
    for (const net::Route& route : routes) {
        if (is_in_use(route)) continue;
        lines.push_back(passed_over(route.transport.name + " " + route.text(),
                                    why_not(route, peer, dialed.has_value())));
    }
    if (peer.record->host != settings.self.host) {
        for (const auto& [address, reason] : net::omissions(routes, settings.nics, *peer.record))
            lines.push_back(passed_over(address.text(), describe(reason)));
    }

    const help::Text way =
        dialed ? help::render("way-dialed", {{"route", dialed->text()}})
               : help::render("way-accepted", {{"address", ours ? help::Text::escape(ours->text())
                                                                : help::render("this-host")}});
    return help::render("linked", {{"number", peer.generation},
                                   {"peer", describe(peer, settings.self.name)},
                                   {"component", peer.transport->name},
                                   {"way", way},
                                   {"others", help::Text::join(lines, "\n")}});
}

}  // namespace ferry::wireup
