#include "framework/wireup/explain/outages.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "framework/base/host_flag.hpp"
#include "framework/net/socket.hpp"
#include "framework/wireup/explain/diagnosis.hpp"

namespace ferry::wireup {
namespace {

// A rail's lock is named by its interface's index. The other locks use these in its place.
constexpr std::uint32_t fallback_topic = 0;
constexpr std::uint32_t overdue_topic = UINT32_MAX;
constexpr std::uint32_t first_port_topic = 1U << 31;

}  // namespace

void Outages::try_lock(Outage& outage, std::uint32_t topic) const {
    if (outage.lock) return;
    const net::SocketAddress name = net::SocketAddress::unix_abstract(
        fmt::format("ferry-outage-{:x}-{}",
                    std::hash<std::string>()(local_job_name(settings_.self.name)), topic));
    outage.lock = net::open_socket(AF_UNIX);
    if (outage.lock && bind(outage.lock.get(), name.get(), name.size) != 0) outage.lock = {};
}

void Outages::say_once(Outage& outage, const help::Text& text) {
    outage.lock && !std::exchange(outage.said, true) ? log_.say(text) : log_.detail(text);
}

void Outages::report_rail(const Peer& peer, const net::Rail& rail, RailEvent event) {
    if (event == RailEvent::failed || event == RailEvent::proven) return;
    const std::uint32_t device =
        rail.fabric ? std::uint32_t(std::hash<std::string>()(rail.our_name())) | first_port_topic
                    : rail.ours.device;
    const auto text = [&] {
        return help::render("rail-lost", {{"peer", describe(peer, settings_.self.name)},
                                          {"nic", interface_of(rail, settings_)},
                                          {"ours", rail.our_name()},
                                          {"theirs", rail.their_name()}});
    };
    if (peer.record->host < settings_.self.host) {  // The other host reports for both.
        if (event != RailEvent::down && event != RailEvent::recovered) log_.detail(text());
        return;
    }
    Outage& outage = by_interface_[device];
    switch (event) {
        case RailEvent::down:
            try_lock(outage, device);
            ++outage.peers;
            return;
        case RailEvent::recovered:
            if (--outage.peers == 0) by_interface_.erase(device);
            return;
        case RailEvent::given_up:
            // The lock's holder may have released it. At a close there is no retry, since the
            // holder may have reported already.
            try_lock(outage, device);
            [[fallthrough]];
        default: return say_once(outage, text());
    }
}

void Outages::report_fallback(const Peer& peer, const std::string& from, const help::Text& why) {
    try_lock(fallback_, fallback_topic);
    say_once(fallback_, help::render("fell-back", {{"peer", describe(peer, settings_.self.name)},
                                                   {"from", from},
                                                   {"to", peer.transport->name},
                                                   {"reason", why}}));
}

void Outages::report_overdue(const Peer& peer) {
    if (!peer.is_overdue) {
        if (--overdue_.peers == 0) overdue_ = {};
        return;
    }
    ++overdue_.peers;
    try_lock(overdue_, overdue_topic);
    say_once(overdue_, describe_wait(peer, settings_));
}

}  // namespace ferry::wireup
