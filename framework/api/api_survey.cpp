// ferry_survey(), which probes every route to some peers and reports each. On the calling thread.
#include <algorithm>

#include "framework/api/api.hpp"
#include "framework/base/strings.hpp"
#include "framework/wireup/explain/diagnosis.hpp"
#include "framework/wireup/survey.hpp"

namespace ferry::api {
namespace {

ferry_path_state state_of(const wireup::PathProbe& probe) {
    using Cause = wireup::Outcome::Cause;
    const wireup::Outcome& outcome = probe.outcome;
    if (probe.works()) return probe.route.small_mss ? FERRY_PATH_NARROW : FERRY_PATH_WORKS;
    if (outcome.lacked_descriptors()) return FERRY_PATH_NO_DESCRIPTORS;
    if (outcome.dropped_large_packets()) return FERRY_PATH_DROPS_LARGE;
    if (outcome.refusal == wireup::Refusal::source) return FERRY_PATH_REWRITTEN;
    if (outcome.error == std::errc::timed_out) return FERRY_PATH_NO_ANSWER;
    if (is_stall(outcome.error)) return FERRY_PATH_NO_ROUTE;
    switch (outcome.cause) {
        case Cause::untried: return FERRY_PATH_UNTRIED;
        case Cause::no_answer: return FERRY_PATH_NO_ANSWER;
        case Cause::silent:
        case Cause::parked: return FERRY_PATH_STALLED;
        case Cause::impostor: return FERRY_PATH_WRONG_PROCESS;
        default: return FERRY_PATH_REJECTED;
    }
}

// The outcome of a probe that works is only the last stage that it went through.
help::Text detail_of(const wireup::PathProbe& probe) {
    if (!probe.works()) return describe(probe.outcome);
    return probe.route.small_mss ? describe(wireup::Outcome::of(wireup::Refusal::large_packets))
                                 : help::render("outcome-works");
}

ferry_path_state state_of(net::Omission::Reason reason) {
    using Reason = net::Omission::Reason;
    if (reason == Reason::own_address) return FERRY_PATH_OWN_ADDRESS;
    return reason == Reason::no_interface ? FERRY_PATH_NO_INTERFACE : FERRY_PATH_UNTRIED;
}

class Survey {
public:
    explicit Survey(const wireup::ConnectionManager::Settings& settings) : settings_(settings) {}

    // All network components use the same handshake, so any that both ends have will do.
    void add(ferry_endpoint* endpoint, net::Record record) {
        const auto transport = std::ranges::find_if(settings_.transports, [&](const auto& each) {
            return each.shares_network_with(record);
        });
        if (transport == settings_.transports.end()) return;
        Target& peer = targets_.emplace_back(Target{endpoint, std::move(record), probes_.size()});
        peer.routes = rank_routes({*transport}, settings_.nics, settings_.self, peer.record);
        for (const net::Route& route : peer.routes) probes_.push_back({&peer.record, route});
    }

    void run(Time deadline, const std::function<void(const ferry_path&)>& found) {
        wireup::survey(probes_, settings_, deadline);
        for (const Target& peer : targets_) {
            const auto report = [&](const net::Address& address, const std::string& source,
                                    ferry_path_state state, const help::Text& detail) {
                found({peer.endpoint, address.text().c_str(), peer.record.port,
                       shared_subnet(address).c_str(), source.c_str(), state,
                       detail.str().c_str()});
            };
            for (const wireup::PathProbe* probe : best_probes(peer)) {
                report(probe->route.address, probe->works() ? probe->source->text() : "",
                       state_of(*probe), detail_of(*probe));
            }
            for (const auto& [address, why] : omissions(peer.routes, settings_.nics, peer.record))
                report(address, "", state_of(why), wireup::describe(why));
        }
    }

private:
    struct Target {
        ferry_endpoint* endpoint;
        net::Record record;
        std::size_t first_probe;
        std::vector<net::Route> routes{};
    };

    // For each address, the route that worked, or else the best ranked.
    [[nodiscard]] std::vector<const wireup::PathProbe*> best_probes(const Target& peer) const {
        std::vector<const wireup::PathProbe*> chosen;
        for (const auto& probe : std::span(probes_).subspan(peer.first_probe, peer.routes.size())) {
            const auto earlier = std::ranges::find_if(chosen, [&](const wireup::PathProbe* each) {
                return each->route.address == probe.route.address;
            });
            if (earlier == chosen.end()) {
                chosen.push_back(&probe);
            } else if (probe.works() && !(*earlier)->works()) {
                *earlier = &probe;
            }
        }
        return chosen;
    }

    [[nodiscard]] std::string shared_subnet(const net::Address& address) const {
        for (const net::Nic& nic : settings_.nics) {
            if (nic.subnet.contains(address)) return nic.subnet.masked().text();
        }
        return {};
    }

    const wireup::ConnectionManager::Settings& settings_;
    std::deque<Target> targets_;
    std::vector<wireup::PathProbe> probes_;
};

}  // namespace
}  // namespace ferry::api

ferry_status ferry_survey(ferry_context* context, ferry_endpoint* const* peers, size_t count,
                          int timeout_ms, ferry_path_handler* found, void* user) {
    ferry::api::Context& self = ferry::api::inner(context);
    if (found == nullptr || timeout_ms <= 0 || self.worker().is_in_callback()) return FERRY_INVALID;
    return ferry::api::guarded([&] {
        const std::chrono::microseconds timeout = std::chrono::milliseconds(timeout_ms);
        const ferry::Time start = ferry::Clock::now();
        ferry::api::Survey survey(self.wireup_settings());
        std::vector<ferry::Name> names;
        for (ferry_endpoint* peer : std::span(peers, count))
            names.push_back(ferry::api::inner(peer).name());
        // A record that never arrives must leave time to dial the other peers.
        auto records = self.modex_client().fetch(names, start + timeout / 2);
        ferry_status status = FERRY_DONE;
        for (std::size_t i = 0; i < count; ++i) {
            records[i] ? survey.add(peers[i], std::move(*records[i]))
                       : void(status = FERRY_UNREACHABLE);
        }
        survey.run(start + timeout, [&](const ferry_path& path) { found(user, &path); });
        return status;
    });
}
