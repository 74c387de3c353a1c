#include "framework/wireup/diagnosis.hpp"

#include <fmt/format.h>
#include <sys/resource.h>

#include <algorithm>

#include "framework/mca/words.hpp"

namespace ferry::wireup {
namespace {

using Cause = Outcome::Cause;
using help::render;
using help::Text;

std::string seconds(Duration duration) {
    return fmt::format("{:.1f}", std::chrono::duration<double>(duration).count());
}

const char* topic_of(Refusal refusal) {
    switch (refusal) {
        case Refusal::component: return "refused-component";
        case Refusal::source: return "refused-source";
        case Refusal::superfluous: return "refused-superfluous";
        case Refusal::descriptors: return "refused-descriptors";
        case Refusal::unusable: return "refused-unusable";
        case Refusal::large_packets: return "refused-large-packets";
        default: return "refused-ended";
    }
}

// The likeliest cause, from the most telling of the outcomes.
const char* advice_for(const Race& race) {
    const auto any = [&](auto holds) {
        return std::any_of(race.runners().begin(), race.runners().end(),
                           [&](const Race::Runner& runner) { return holds(runner.outcome); });
    };
    const auto caused = [&](Cause cause) {
        return any([&](const Outcome& outcome) { return outcome.cause == cause; });
    };
    const auto failed_with = [&](std::errc error) {
        return any([&](const Outcome& outcome) { return outcome.error == error; });
    };
    const auto refused_for = [&](Refusal refusal) {
        return any([&](const Outcome& outcome) { return outcome.refusal == refusal; });
    };
    if (any(std::mem_fn(&Outcome::lacked_descriptors))) return "advice-descriptors";
    if (refused_for(Refusal::source)) return "advice-source";
    if (refused_for(Refusal::unusable)) return "advice-unusable";
    if (refused_for(Refusal::large_packets)) return "advice-mtu";
    if (caused(Cause::parked)) return "advice-parked";
    if (caused(Cause::silent)) return "advice-silent";
    if (caused(Cause::impostor) || failed_with(std::errc::connection_refused)) return "advice-gone";
    return "advice-network";
}

Text no_link(const Peer& peer, const Text& who, Time now) {
    std::vector<Text> lines;
    for (const Race::Runner& runner : peer.race->runners()) {
        lines.push_back(render("attempt", {{"component", runner.route.carrier.name},
                                           {"route", runner.route.text()},
                                           {"outcome", describe(runner.outcome)}}));
    }
    return render(peer.history.was_linked ? "peer-lost" : "peer-unreachable",
                  {{"peer", who},
                   {"error", describe(peer.broke_with)},
                   {"seconds", seconds(now - peer.history.since)},
                   {"attempts", Text::join(lines, "\n")},
                   {"advice", render(peer.carrier_failures > 1 && !peer.carrier->uses_socket
                                         ? "advice-unusable"
                                         : advice_for(*peer.race))}});
}

Text no_route(const Record& peer, const Text& who, const Switchboard::Settings& settings,
              const Text& selection) {
    if (peer.components.empty()) return render("peer-failed-to-open", {{"peer", who}});
    const bool share_network =
        std::any_of(settings.carriers.begin(), settings.carriers.end(), [&](const Carrier& each) {
            return each.reach == Reach::network && mca::contains(peer.components, each.name);
        });
    if (!share_network) {
        return render("no-shared-component", {{"peer", who},
                                              {"ours", mca::listing(settings.self.components)},
                                              {"theirs", mca::listing(peer.components)},
                                              {"selection", selection}});
    }
    const auto addresses = [](const Record& record) {
        std::vector<std::string> texts;
        for (const auto& entry : record.addresses) texts.push_back(entry.address.text());
        return mca::listing(texts);
    };
    return render("no-usable-address",
                  {{"peer", who}, {"ours", addresses(settings.self)}, {"theirs", addresses(peer)}});
}

}  // namespace

Text describe(const Name& name, std::string_view host_name, const Name& speaker) {
    return Text::join({render("rank", {{"rank", name.rank}}),
                       name.job == speaker.job ? Text() : render("of-job", {{"job", name.job}}),
                       host_name.empty() ? Text() : render("on-host", {{"host", host_name}})},
                      " ");
}

Text describe(const Peer& peer, const Name& speaker) {
    return describe(peer.name, peer.record ? peer.record->host_name : "", speaker);
}

Text describe(const Outcome& outcome) {
    switch (outcome.cause) {
        case Cause::untried: return render("outcome-untried");
        case Cause::no_answer: return render("outcome-no-answer");
        case Cause::silent: return render("outcome-silent");
        case Cause::hung_up: return render("outcome-hung-up");
        case Cause::impostor: return render("outcome-impostor");
        case Cause::parked: return render("outcome-parked");
        case Cause::refused: return render(topic_of(outcome.refusal));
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

Text describe(Omission::Reason reason) {
    if (reason == Omission::Reason::own_address) return render("omitted-own-address");
    return render(reason == Omission::Reason::no_interface ? "omitted-no-interface"
                                                           : "outcome-untried");
}

Text diagnose(const Peer& peer, const Switchboard::Settings& settings, const Text& selection,
              Time now) {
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
