#include "framework/wireup/choice.hpp"

#include <algorithm>

#include "framework/mca/words.hpp"
#include "framework/wireup/diagnosis.hpp"
#include "framework/wireup/socket.hpp"

namespace ferry::wireup {
namespace {

help::Text passed_over(std::string_view what, const help::Text& reason) {
    return help::render("passed-over", {{"what", what}, {"reason", reason}});
}

// Empty if the component's routes tell why.
help::Text why_not(const mca::Candidate& candidate, const Peer& peer, const Record& self) {
    if (!candidate.component) return candidate.unused_because;
    if (!mca::contains(peer.record->components, candidate.name()))
        return help::render("passed-unshared");
    if (candidate.reach() == Reach::host && peer.record->host != self.host)
        return help::render("passed-other-host");
    if (peer.shunned != nullptr && peer.shunned->name == candidate.name())
        return help::render("passed-shunned");
    return {};
}

// Each route has been raced if this end was dialing, and otherwise the peer has done the choosing.
help::Text why_not(const Route& route, const Peer& peer, bool has_dialed) {
    const std::span runners = peer.race ? peer.race->runners() : std::span<const Race::Runner>();
    const auto runner = std::ranges::find_if(
        runners, [&](const Race::Runner& each) { return each.route.leads_as(route); });
    if (runner == runners.end() || runner->outcome.cause == Outcome::Cause::untried)
        return help::render(has_dialed ? "passed-ranked-lower" : "passed-peer-chose");
    return runner->failures > 0 ? describe(runner->outcome) : help::render("passed-slower");
}

}  // namespace

help::Text explain_choice(const Peer& peer, const std::optional<Route>& dialed,
                          const Descriptor& socket, const Switchboard::Settings& settings,
                          const mca::Components& components) {
    std::vector<help::Text> lines;
    std::vector<Carrier> eligible = settings.carriers;
    for (const mca::Candidate& candidate : components.candidates()) {
        if (candidate.file.plugin != nullptr && candidate.reach() == Reach::process) continue;
        const help::Text reason = why_not(candidate, peer, settings.self);
        if (reason.empty()) continue;
        lines.push_back(passed_over(candidate.name(), reason));
        if (candidate.component)
            std::erase_if(eligible,
                          [&](const Carrier& each) { return each.name == candidate.name(); });
    }
    const auto routes = rank_routes(eligible, settings.nics, settings.self, *peer.record);
    const std::optional<Address> ours = local_address(socket);
    const std::optional<Address> theirs = remote_address(socket);
    const auto is_in_use = [&](const Route& route) {
        if (dialed) return dialed->leads_as(route);
        return route.carrier.name == peer.carrier->name &&
               (route.carrier.reach == Reach::host || route.address == theirs);
    };
    for (const Route& route : routes) {
        if (is_in_use(route)) continue;
        lines.push_back(passed_over(route.carrier.name + " " + route.text(),
                                    why_not(route, peer, dialed.has_value())));
    }
    if (peer.record->host != settings.self.host) {
        for (const auto& [address, reason] : omissions(routes, settings.nics, *peer.record))
            lines.push_back(passed_over(address.text(), describe(reason)));
    }

    const help::Text way =
        dialed ? help::render("way-dialed", {{"route", dialed->text()}})
               : help::render("way-accepted", {{"address", ours ? help::Text::escape(ours->text())
                                                                : help::render("this-host")}});
    return help::render("linked", {{"number", peer.generation},
                                   {"peer", describe(peer, settings.self.name)},
                                   {"component", peer.carrier->name},
                                   {"way", way},
                                   {"others", help::Text::join(lines, "\n")}});
}

}  // namespace ferry::wireup
