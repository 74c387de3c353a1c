#include "framework/wireup/interfaces.hpp"

#include <fnmatch.h>
#include <ifaddrs.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <bit>

#include "framework/mca/words.hpp"
#include "framework/wireup/socket.hpp"

namespace ferry::wireup {
namespace {

// By ioctl, since /sys may show another network namespace. What is refused keeps its default.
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

bool matches(const std::string& pattern, const Nic& nic) {
    if (const auto subnet = Subnet::parse(pattern)) return subnet->contains(nic.subnet.address);
    return fnmatch(pattern.c_str(), nic.name.c_str(), 0) == 0 ||
           fnmatch(pattern.c_str(), nic.device().c_str(), 0) == 0;
}

void add_nic(std::vector<Nic>& nics, const char* name, unsigned flags, const sockaddr* address,
             const sockaddr* netmask) {
    const auto own = Address::of(address);
    const auto mask = Address::of(netmask);
    if (own && mask && (flags & IFF_UP) != 0)
        nics.push_back({name, 0, Subnet{*own, prefix_of(*mask)}, kind_of(*own)});
}

// Nothing where netlink sockets are refused, as in some sandboxes.
std::optional<std::vector<Nic>> list_by_netlink() {
    ifaddrs* first = nullptr;
    if (getifaddrs(&first) != 0) return std::nullopt;
    const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, freeifaddrs);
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

help::Text list_nics(const std::vector<Nic>& nics) {
    std::vector<help::Text> lines;
    lines.reserve(nics.size());
    for (const Nic& nic : nics) {
        lines.push_back(help::render("nic", {{"name", nic.name}, {"address", nic.subnet.text()}}));
    }
    return help::Text::join(lines, "\n");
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

void select_nics(std::vector<Nic>& nics, const mca::Parameters& parameters, mca::Notices& notices) {
    const auto included = mca::split_list(parameters.text("btl_tcp_if_include"));
    const auto excluded = mca::split_list(parameters.text("btl_tcp_if_exclude"));
    if (!included.empty() && !excluded.empty()) {
        notices.refuse(help::render("include-and-exclude",
                                    {{"include", parameters.describe("btl_tcp_if_include")},
                                     {"exclude", parameters.describe("btl_tcp_if_exclude")}}));
        return;
    }
    const bool including = !included.empty();
    const auto& patterns = including ? included : excluded;
    if (patterns.empty()) return;

    std::vector<std::string> unmatched;
    for (Nic& nic : nics) nic.selected = !including;
    for (const std::string& pattern : patterns) {
        bool matched = false;
        for (Nic& nic : nics) {
            if (!matches(pattern, nic)) continue;
            nic.selected = including;
            matched = true;
        }
        if (!matched) unmatched.push_back(pattern);
    }

    const auto setting =
        parameters.describe(including ? "btl_tcp_if_include" : "btl_tcp_if_exclude");
    if (std::none_of(nics.begin(), nics.end(), [](const Nic& nic) { return nic.selected; })) {
        notices.refuse(
            help::render("no-nic-selected", {{"setting", setting}, {"nics", list_nics(nics)}}));
    } else if (!unmatched.empty()) {
        notices.warn(help::render("filter-matches-nothing", {{"patterns", mca::listing(unmatched)},
                                                             {"setting", setting},
                                                             {"nics", list_nics(nics)}}));
    }
}

}  // namespace ferry::wireup
