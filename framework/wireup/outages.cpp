#include "framework/wireup/outages.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "framework/wireup/diagnosis.hpp"
#include "framework/wireup/socket.hpp"

namespace ferry::wireup {
namespace {

// In place of an interface's index.
constexpr std::uint32_t fallback_topic = 0;
constexpr std::uint32_t overdue_topic = UINT32_MAX;

// Empty if another rank has it.
Descriptor take_the_floor(const std::string& job, std::uint32_t device) {
    const SocketAddress name = SocketAddress::unix_abstract(
        fmt::format("ferry-outage-{:x}-{}", std::hash<std::string>()(job), device));
    Descriptor socket = open_socket(AF_UNIX);
    if (socket && bind(socket.get(), name.get(), name.size) != 0) return {};
    return socket;
}

}  // namespace

void Outages::note(const Peer& peer, const Rail& rail, RailNews news) {
    const std::uint32_t device = rail.ours.device;
    const auto nic = std::find_if(settings_.nics.begin(), settings_.nics.end(),
                                  [&](const Nic& each) { return each.index == device; });
    const auto text = [&] {
        return help::render("rail-lost", {{"peer", describe(peer, settings_.self.name)},
                                          {"nic", nic->name},
                                          {"ours", rail.ours.address.text()},
                                          {"theirs", rail.theirs.address.text()}});
    };
    if (peer.record->host < settings_.self.host) {  // The other host speaks for both.
        if (news != RailNews::down && news != RailNews::fine) log_.detail(text());
        return;
    }
    Outage& outage = by_interface_[device];
    switch (news) {
        case RailNews::down:
            if (!outage.floor) outage.floor = take_the_floor(settings_.self.name.job, device);
            ++outage.peers;
            return;
        case RailNews::fine:
            if (--outage.peers == 0) by_interface_.erase(device);
            return;
        case RailNews::lost:
            // Its holder may have let go. At a close, that may be because it has spoken.
            if (!outage.floor) outage.floor = take_the_floor(settings_.self.name.job, device);
            [[fallthrough]];
        case RailNews::down_at_close:
            const bool speaks = outage.floor && !std::exchange(outage.said, true);
            return speaks ? log_.say(text()) : log_.detail(text());
    }
}

void Outages::note_fallback(const Peer& peer, const Carrier& from, const Carrier& to) {
    const help::Text text = help::render(
        "fell-back",
        {{"peer", describe(peer, settings_.self.name)}, {"from", from.name}, {"to", to.name}});
    if (fallback_floor_ || peer.record->host < settings_.self.host) return log_.detail(text);
    fallback_floor_ = take_the_floor(settings_.self.name.job, fallback_topic);
    fallback_floor_ ? log_.say(text) : log_.detail(text);
}

void Outages::note_overdue(const Peer& peer) {
    if (!peer.is_overdue) {
        if (--overdue_.peers == 0) overdue_ = {};
        return;
    }
    ++overdue_.peers;
    if (!overdue_.floor) overdue_.floor = take_the_floor(settings_.self.name.job, overdue_topic);
    const help::Text text = describe_wait(peer, settings_);
    overdue_.floor && !std::exchange(overdue_.said, true) ? log_.say(text) : log_.detail(text);
}

}  // namespace ferry::wireup
