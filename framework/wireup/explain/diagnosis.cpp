#include "framework/wireup/explain/diagnosis.hpp"

#include <fmt/format.h>
#include <sys/resource.h>

#include <algorithm>

#include "framework/base/strings.hpp"

namespace ferry::wireup {
namespace {

using Cause = Outcome::Cause;
using help::render;
using help::Text;

// A host with containers has hundreds of addresses that lead nowhere.
constexpr std::size_t max_listed_attempts = 16;

std::string seconds(Duration duration) {
    return fmt::format("{:.1f}", std::chrono::duration<double>(duration).count());
}

const char* topic_of(RejectReason reject_reason) {
    switch (reject_reason) {
        case RejectReason::component: return "refused-component";
        case RejectReason::source: return "refused-source";
        case RejectReason::superfluous: return "refused-superfluous";
        case RejectReason::descriptors: return "refused-descriptors";
        case RejectReason::busy: return "refused-busy";
        case RejectReason::memory: return "refused-memory";
        case RejectReason::unusable: return "refused-unusable";
        case RejectReason::large_packets: return "refused-large-packets";
        default: return "refused-ended";
    }
}

// The best-ranked candidate whose outcome satisfies `holds`, or null.
template <typename Predicate>
const Dialer::Candidate* candidate_with(const Peer& peer, Predicate holds) {
    const auto found =
        std::ranges::find_if(peer.dialer->candidates(), holds, &Dialer::Candidate::outcome);
    return found == peer.dialer->candidates().end() ? nullptr : &*found;
}

// The likeliest cause, from the most telling of the outcomes.
const char* advice_for(const Peer& peer) {
    const auto any = [&](auto holds) { return candidate_with(peer, holds) != nullptr; };
    const auto refused_for = [&](RejectReason reject_reason) {
        return any([&](const Outcome& outcome) { return outcome.reject_reason == reject_reason; });
    };
    if (peer.transport_failures > 1 && peer.transport->capabilities.has_own_fabric)
        return "advice-unusable";
    if (any(&Outcome::lacked_descriptors)) return "advice-descriptors";
    if (refused_for(RejectReason::source)) return "advice-source";
    if (refused_for(RejectReason::unusable)) return "advice-unusable";
    if (any(&Outcome::lacked_memory)) return "advice-memory";
    if (any(&Outcome::dropped_large_packets)) return "advice-mtu";
    if (any([](const Outcome& each) { return each.cause == Cause::told_to_wait; }))
        return "advice-parked";
    if (any(&Outcome::process_is_silent)) return "advice-silent";
    if (any(&Outcome::was_cut)) return "advice-reset";
    // If the address that had worked has gone silent, one that refuses may always have refused.
    const bool is_outage = peer.history.host_was_reached && !peer.dialer->seems_gone();
    if (any(&Outcome::found_no_listener) && !is_outage) return "advice-gone";
    return peer.history.host_was_reached ? "advice-outage" : "advice-network";
}

Text no_link(const Peer& peer, const Text& who, Time now) {
    const std::span candidates = peer.dialer->candidates();
    std::vector<Text> lines;
    std::size_t unlisted = 0;
    for (const Dialer::Candidate& candidate : candidates) {
        if (lines.size() >= max_listed_attempts && candidate.outcome.host_is_silent()) {
            ++unlisted;
            continue;
        }
        if (candidate.outcome.cause == Cause::untried && lines.size() >= max_listed_attempts)
            continue;
        lines.push_back(render("attempt", {{"component", candidate.route.transport.name},
                                           {"route", candidate.route.text()},
                                           {"outcome", describe(candidate.outcome)}}));
    }
    if (!peer.fabric_fault.empty())
        lines.push_back(render("fabric-fault", {{"fault", peer.fabric_fault}}));
    if (unlisted > 0) lines.push_back(render("more-attempts", {{"count", unlisted}}));
    return render(peer.history.was_linked ? "peer-lost" : "peer-unreachable",
                  {{"peer", who},
                   {"error", describe(peer.broke_with)},
                   {"seconds", seconds(now - peer.history.since)},
                   {"attempts", Text::join(lines, "\n")},
                   {"advice", render(advice_for(peer))}});
}

Text reason_to_wait(const Peer& peer) {
    if (peer.history.failed_links > 1)
        return render("awaited-traffic", {{"component", peer.transport->name}});
    if (const auto* silent = candidate_with(peer, &Outcome::process_is_silent))
        return render(silent->outcome.cause == Cause::told_to_wait ? "awaited-parked"
                                                                   : "awaited-process");
    if (peer.dialer->candidates().empty()) return render("awaited-dial");
    if (candidate_with(
            peer, [](const Outcome& each) { return each.reject_reason == RejectReason::unusable; }))
        return render("awaited-port");
    const auto* silent = candidate_with(peer, &Outcome::host_is_silent);
    const Dialer::Candidate& shown =
        silent != nullptr ? *silent : peer.dialer->candidates().front();
    return render("awaited-path",
                  {{"route", shown.route.text()}, {"outcome", describe(shown.outcome)}});
}

Text no_route(const net::ModexRecord& peer, const Text& who, const CmSettings& settings,
              const Text& selection) {
    if (peer.components.empty()) return render("peer-failed-to-open", {{"peer", who}});
    const bool share_network = std::ranges::any_of(
        settings.transports,
        [&](const net::Transport& each) { return each.shares_network_with(peer); });
    if (!share_network) {
        return render("no-shared-component", {{"peer", who},
                                              {"ours", listing(settings.self.components)},
                                              {"theirs", listing(peer.components)},
                                              {"selection", selection}});
    }
    const auto addresses = [](const net::ModexRecord& record) {
        std::vector<std::string> texts;
        for (const auto& entry : record.addresses) texts.push_back(entry.address.text());
        return listing(texts);
    };
    return render("no-usable-address",
                  {{"peer", who}, {"ours", addresses(settings.self)}, {"theirs", addresses(peer)}});
}

}  // namespace

Text describe(const Name& name, std::string_view host_name, const Name& speaker) {
    return Text::join(
        {render("rank", {{"rank", name.rank}}),
         name.job == speaker.job || name.has_no_modex() ? Text()
                                                        : render("of-job", {{"job", name.job}}),
         host_name.empty() ? Text() : render("on-host", {{"host", host_name}})},
        " ");
}

Text describe(const Peer& peer, const Name& speaker) {
    return describe(peer.name, peer.record ? peer.record->host_name : "", speaker);
}

std::string interface_of(const net::Rail& rail, const CmSettings& settings) {
    if (rail.fabric) return rail.fabric->ours.substr(0, rail.fabric->ours.find(':'));
    return std::ranges::find(settings.nics, rail.ours.device, &net::Nic::index)->device();
}

Text describe(const Outcome& outcome) {
    switch (outcome.cause) {
        case Cause::untried: return render("outcome-untried");
        case Cause::no_answer: return render("outcome-no-answer");
        case Cause::silent: return render("outcome-silent");
        case Cause::hung_up: return render("outcome-hung-up");
        case Cause::bad_handshake: return render("outcome-bad-handshake");
        case Cause::told_to_wait: return render("outcome-parked");
        case Cause::rejected: return render(topic_of(outcome.reject_reason));
        case Cause::system: break;
    }
    return describe(outcome.error);
}

Text describe(std::error_code error) {
    if (error != std::errc::too_many_files_open) return Text::escape(error.message());
    rlimit limit{};
    getrlimit(RLIMIT_NOFILE, &limit);
    return render("out-of-descriptors", {{"limit", limit.rlim_cur}});
}

Text describe(net::Omission::Reason reason) {
    if (reason == net::Omission::Reason::own_address) return render("omitted-own-address");
    return render(reason == net::Omission::Reason::no_interface ? "omitted-no-interface"
                                                                : "outcome-untried");
}

Text describe_wait(const Peer& peer, const CmSettings& settings) {
    return render("peer-awaited", {{"peer", describe(peer, settings.self.name)},
                                   {"seconds", seconds(settings.timeouts.connect)},
                                   {"reason", reason_to_wait(peer)},
                                   {"limit", seconds(settings.timeouts.outage)}});
}

Text diagnose(const Peer& peer, const CmSettings& settings, const Text& selection, Time now) {
    const Text who = describe(peer, settings.self.name);
    switch (peer.ending) {
        case Peer::Ending::no_record:
            return render("no-record",
                          {{"peer", who}, {"seconds", seconds(now - peer.history.since)}});
        case Peer::Ending::bad_record: return render("bad-record", {{"peer", who}});
        case Peer::Ending::no_route: return no_route(*peer.record, who, settings, selection);
        case Peer::Ending::no_link: return no_link(peer, who, now);
        case Peer::Ending::given_up: return render("given-up-by-peer", {{"peer", who}});
        case Peer::Ending::closed: break;
    }
    return {};
}

}  // namespace ferry::wireup
