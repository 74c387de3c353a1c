#include "framework/net/rails.hpp"

#include <algorithm>
#include <set>

namespace ferry::net {
namespace {

bool share_a_subnet(const PublishedAddress& a, const PublishedAddress& b) {
    return Subnet{a.address, a.prefix}.contains(b.address) &&
           Subnet{b.address, b.prefix}.contains(a.address);
}

// A container bridge, or a tunnel with an address to itself, leads over a NIC that is counted
// already.
bool is_routable(const PublishedAddress& entry) {
    return entry.kind == Nic::Kind::network && entry.prefix < entry.address.bits();
}

// With more interfaces, most are containers' veths, whose order says nothing about the cabling.
bool has_few_nics(const std::vector<PublishedAddress>& addresses) {
    std::set<std::uint32_t> devices;
    for (const PublishedAddress& entry : addresses) {
        if (is_routable(entry)) devices.insert(entry.device);
    }
    return devices.size() <= 2 * max_rails;
}

std::vector<PublishedAddress> usable_addresses(const ModexRecord& owner, const ModexRecord& other) {
    std::vector<PublishedAddress> usable;
    for (const PublishedAddress& entry : owner.addresses) {
        if (entry.kind <= Nic::Kind::bridge && !other.publishes(entry.address))
            usable.push_back(entry);
    }
    return usable;
}

std::vector<Rail> pair_as_leader(const ModexRecord& self, const ModexRecord& peer) {
    const std::vector<PublishedAddress> own = usable_addresses(self, peer);
    const std::vector<PublishedAddress> others = usable_addresses(peer, self);
    std::vector<Rail> rails;
    const auto offer = [&](const Rail& fresh) {
        const auto clashes = [&](const Rail& rail) {
            return rail.ours.device == fresh.ours.device ||
                   rail.theirs.device == fresh.theirs.device;
        };
        if (std::ranges::none_of(rails, clashes)) rails.push_back(fresh);
    };
    for (const PublishedAddress& ours : own) {
        for (const PublishedAddress& theirs : others) {
            if (share_a_subnet(ours, theirs)) offer({ours, theirs, false});
        }
    }
    const bool can_pair_in_order = has_few_nics(own) && has_few_nics(others);
    for (const PublishedAddress& ours : own) {
        for (const PublishedAddress& theirs : others) {
            if (can_pair_in_order && is_routable(ours) && is_routable(theirs) &&
                ours.address.v6 == theirs.address.v6)
                offer({ours, theirs, true});
        }
    }
    const auto merit = [](const Rail& rail) { return std::pair(!rail.is_bridged(), rail.speed()); };
    std::stable_sort(rails.begin(), rails.end(),
                     [&](const Rail& a, const Rail& b) { return merit(a) > merit(b); });
    const std::size_t most =
        max_rails - (self.shares_fabric_with(peer) ? FabricRails::max_count : 0);
    rails.resize(rails.size() < 2 ? 0 : std::min(rails.size(), most));
    return rails;
}

}  // namespace

std::vector<Rail> pair_rails(const ModexRecord& self, const ModexRecord& peer) {
    if (self.host == peer.host) return {};
    if (self.name < peer.name) return pair_as_leader(self, peer);
    std::vector<Rail> rails = pair_as_leader(peer, self);  // NOLINT(*-suspicious-call-argument)
    for (Rail& rail : rails) std::swap(rail.ours, rail.theirs);
    return rails;
}

}  // namespace ferry::net
