#include "framework/net/interfaces.hpp"

#include <ifaddrs.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <bit>

#include "framework/net/socket.hpp"

namespace ferry::net {
namespace {

// Reads the MTU, driver and speed by ioctl, since /sys may show another network namespace. A field
// whose ioctl fails keeps its default.
void ask_driver(const Descriptor& socket, Nic& nic) {
    ifreq request{};
    nic.device().copy(request.ifr_name, IFNAMSIZ - 1);
    if (ioctl(socket.get(), SIOCGIFMTU, &request) == 0) nic.mtu = unsigned(request.ifr_mtu);
    if (nic.kind != Nic::Kind::network) return;

    const auto ask = [&](auto& question) {
        request.ifr_data = reinterpret_cast<char*>(&question);
        return ioctl(socket.get(), SIOCETHTOOL, &request) == 0;
    };
    ethtool_drvinfo driver{.cmd = ETHTOOL_GDRVINFO};
    const std::string_view name = ask(driver) ? driver.driver : "";
    if (name == "bridge") nic.kind = Nic::Kind::bridge;
    if (name == "tun" || name == "veth") return;  // Their speeds are made up.
    ethtool_cmd link{.cmd = ETHTOOL_GSET};
    if (ask(link) && ethtool_cmd_speed(&link) != std::uint32_t(SPEED_UNKNOWN))
        nic.speed = ethtool_cmd_speed(&link);
}

Nic::Kind kind_of(const Address& address) {
    if (address.is_loopback()) return Nic::Kind::loopback;
    return address.is_link_local() ? Nic::Kind::link_local : Nic::Kind::network;
}

unsigned prefix_of(const Address& mask) {
    unsigned prefix = 0;
    for (const std::uint8_t byte : mask.bytes) prefix += static_cast<unsigned>(std::popcount(byte));
    return prefix;
}

void add_nic(std::vector<Nic>& nics, const char* name, unsigned flags, const sockaddr* address,
             const sockaddr* netmask) {
    const auto own = Address::of(address);
    const auto mask = Address::of(netmask);
    if (own && mask && (flags & IFF_UP) != 0)
        nics.push_back({name, 0, Subnet{*own, prefix_of(*mask)}, kind_of(*own)});
}

// Returns nullopt where netlink sockets are refused, as in some sandboxes.
std::optional<std::vector<Nic>> list_by_netlink() {
    ifaddrs* first = nullptr;
    if (getifaddrs(&first) != 0) return std::nullopt;
    const Owner<ifaddrs, freeifaddrs> owner(first);
    std::vector<Nic> nics;
    for (const ifaddrs* each = first; each != nullptr; each = each->ifa_next)
        add_nic(nics, each->ifa_name, each->ifa_flags, each->ifa_addr, each->ifa_netmask);
    return nics;
}

// IPv4 only, which is all that Open MPI's tcp BTL finds in such a sandbox too.
std::vector<Nic> list_by_ioctl(const Descriptor& socket) {
    ifconf all{};
    if (ioctl(socket.get(), SIOCGIFCONF, &all) != 0) return {};
    std::vector<ifreq> entries(std::size_t(all.ifc_len) / sizeof(ifreq));
    all.ifc_req = entries.data();
    if (ioctl(socket.get(), SIOCGIFCONF, &all) != 0) return {};
    entries.resize(std::min(entries.size(), std::size_t(all.ifc_len) / sizeof(ifreq)));
    std::vector<Nic> nics;
    for (const ifreq& entry : entries) {
        ifreq flags = entry;
        ifreq mask = entry;
        if (ioctl(socket.get(), SIOCGIFFLAGS, &flags) != 0 ||
            ioctl(socket.get(), SIOCGIFNETMASK, &mask) != 0)
            continue;
        add_nic(nics, entry.ifr_name, std::uint16_t(flags.ifr_flags), &entry.ifr_addr,
                &mask.ifr_netmask);
    }
    return nics;
}

}  // namespace

const char* kind_name(Nic::Kind kind) noexcept {
    constexpr std::array names{"network", "bridge", "link-local", "loopback"};
    return names[static_cast<std::size_t>(kind)];
}

std::vector<Nic> find_nics() {
    const Descriptor socket = open_socket(AF_INET);
    std::optional<std::vector<Nic>> listed = list_by_netlink();
    std::vector<Nic> nics = listed ? std::move(*listed) : list_by_ioctl(socket);
    for (Nic& nic : nics) {
        nic.index = if_nametoindex(nic.device().c_str());
        ask_driver(socket, nic);
    }
    std::stable_sort(nics.begin(), nics.end(), [](const Nic& a, const Nic& b) {
        return a.kind != b.kind ? a.kind < b.kind : a.speed > b.speed;
    });
    return nics;
}

}  // namespace ferry::net
