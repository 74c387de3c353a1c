#include "framework/net/listener.hpp"

#include <fmt/format.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <sodium.h>

#include <algorithm>
#include <climits>

#include "framework/net/socket.hpp"

namespace ferry::net {
namespace {

constexpr std::int64_t first_unprivileged_port = 1024;
constexpr std::int64_t ports_end = 65536;
// A port that the kernel picks for one address can be taken on another.
constexpr std::int64_t tries_for_any_port = 64;

struct BindAddress {
    auto operator<=>(const BindAddress&) const = default;

    Address address;
    unsigned scope = 0;
};

// With no interface filter, one wildcard address for each family is enough.
std::vector<BindAddress> bind_addresses(const std::vector<Nic>& nics) {
    const bool all = std::ranges::all_of(nics, &Nic::selected);
    std::vector<BindAddress> places;
    for (const Nic& nic : nics) {
        const Address& address = nic.subnet.address;
        const BindAddress place =
            all ? BindAddress{{.v6 = address.v6}}
                : BindAddress{address, address.v6 && address.is_link_local() ? nic.index : 0};
        if (nic.selected && std::ranges::find(places, place) == places.end())
            places.push_back(place);
    }
    return places;
}

// The kernel cuts the backlog down to somaxconn.
bool start_listening(const Descriptor& socket, const SocketAddress& address) {
    return socket && bind(socket.get(), address.get(), address.size) == 0 &&
           listen(socket.get(), INT_MAX) == 0;
}

// Empty if the port is taken at any of the places. Port 0 becomes the one that the kernel chose.
std::vector<Descriptor> listen_at(const std::vector<BindAddress>& places, std::uint16_t& port) {
    std::vector<Descriptor> sockets;
    for (const BindAddress& place : places) {
        SocketAddress address = place.address.with_port(port, place.scope);
        Descriptor socket = open_socket(address.storage.ss_family);
        if (socket) {
            enable_option(socket, SOL_SOCKET, SO_REUSEADDR);
            enable_option(socket, IPPROTO_IP,
                          IP_FREEBIND);  // An IPv6 address may still be tentative.
            enable_option(socket, IPPROTO_TCP, TCP_NODELAY);  // Accepted sockets inherit it.
            if (place.address.v6) enable_option(socket, IPPROTO_IPV6, IPV6_V6ONLY);
        }
        if (!start_listening(socket, address)) {
            if (errno == EADDRINUSE) return {};
            const std::error_code error = last_error();
            throw std::system_error(
                error, fmt::format("listen on {} port {}", place.address.text(), port));
        }
        getsockname(socket.get(), address.get(), &address.size);
        port = address.port();
        sockets.push_back(std::move(socket));
    }
    return sockets;
}

}  // namespace

void Listeners::listen_on_host(std::optional<std::string> name) {
    socket_name = std::move(name).value_or(
        fmt::format("ferry-{:08x}{:08x}", randombytes_random(), randombytes_random()));
    Descriptor socket = open_socket(AF_UNIX);
    if (!start_listening(socket, SocketAddress::unix_abstract(socket_name))) {
        throw std::system_error(last_error(), "listen on a Unix socket");
    }
    sockets.push_back(std::move(socket));
}

void Listeners::listen_on_network(const std::vector<Nic>& nics, const mca::Parameters& parameters,
                                  std::uint32_t rank, mca::Notices& notices) {
    const std::vector<BindAddress> places = bind_addresses(nics);
    if (places.empty()) return;
    std::int64_t first = parameters.integer("btl_tcp_port_min_v4");
    std::int64_t count = parameters.integer("btl_tcp_port_range_v4");
    const bool any_port = first == 0 && count == 0;
    if (first == 0) first = first_unprivileged_port;
    count =
        any_port ? tries_for_any_port : std::min(count == 0 ? ports_end : count, ports_end - first);

    for (std::int64_t i = 0; i < count; ++i) {
        // Each rank starts at its own offset, so most ranks on a host get the first port that they
        // try.
        auto tried = static_cast<std::uint16_t>(any_port ? 0 : first + (rank + i) % count);
        std::vector<Descriptor> opened = listen_at(places, tried);
        if (opened.empty()) continue;
        port = tried;
        std::move(opened.begin(), opened.end(), std::back_inserter(sockets));
        return;
    }
    if (any_port) throw std::system_error(make_error_code(std::errc::address_in_use), "listen");
    notices.error(
        help::render("no-free-port", {{"first", first},
                                      {"last", first + count - 1},
                                      {"min", parameters.describe("btl_tcp_port_min_v4")},
                                      {"range", parameters.describe("btl_tcp_port_range_v4")}}),
        FERRY_NO_RESOURCES);
}

}  // namespace ferry::net
