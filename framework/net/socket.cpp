#include "framework/net/socket.hpp"

#include <linux/tcp.h>
#include <net/if.h>
#include <netinet/in.h>

namespace ferry::net {

namespace {

// Fits the smallest MTU that IPv6 allows, and so any tunnel that is worth using.
constexpr int small_mss_bytes = 1200;
// An idle link is probed after 5 s and found dead 3 s later. From a rank's 24th peer on,
// links wait longer, so that even 10,000 idle peers cost only about 35 probes a second.
constexpr std::size_t min_keepalive_idle_s = 5;
constexpr std::size_t max_keepalive_idle_s = 600;
constexpr std::size_t links_per_idle_second = 4;
constexpr int keepalive_interval_s = 1;
constexpr int keepalive_probes = 3;
constexpr int max_keepalive_probes = 127;  // The kernel's limit.

void set_tcp_option(const Descriptor& socket, int option, int value) noexcept {
    setsockopt(socket.get(), IPPROTO_TCP, option, &value, sizeof value);
}

std::optional<Address> address_by(decltype(getsockname)* ask, const Descriptor& socket) noexcept {
    SocketAddress address;
    ask(socket.get(), address.get(), &address.size);
    return Address::of(address.get());
}

bool bind_to_device(const Descriptor& socket, unsigned index) noexcept {
    std::array<char, IF_NAMESIZE> name{};
    return if_indextoname(index, name.data()) != nullptr &&
           setsockopt(socket.get(), SOL_SOCKET, SO_BINDTODEVICE, name.data(), name.size()) == 0;
}

}  // namespace

Descriptor open_socket(int family) noexcept {
    return Descriptor::open(
        [family] { return socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0); });
}

void enable_option(const Descriptor& socket, int level, int option) noexcept {
    const int on = 1;
    setsockopt(socket.get(), level, option, &on, sizeof on);
}

void keep_alive(const Descriptor& socket, std::size_t links) noexcept {
    const std::size_t idle_s =
        std::clamp(links / links_per_idle_second, min_keepalive_idle_s, max_keepalive_idle_s);
    enable_option(socket, SOL_SOCKET, SO_KEEPALIVE);
    set_tcp_option(socket, TCP_KEEPIDLE, int(idle_s));
    set_tcp_option(socket, TCP_KEEPINTVL, keepalive_interval_s);
    const auto slowness = 4 * round_trip_of(socket).recent / std::chrono::seconds(1);
    set_tcp_option(socket, TCP_KEEPCNT,
                   int(std::min<long>(keepalive_probes + slowness, max_keepalive_probes)));
}

std::error_code start_connect(const Route& route, Descriptor& socket) noexcept {
    const bool local = route.transport.reach == Reach::host;
    const SocketAddress target = local ? SocketAddress::unix_abstract(route.socket_name)
                                       : route.address.with_port(route.port, route.scope);
    socket = open_socket(target.storage.ss_family);
    if (!socket) return last_error();
    if (!local) enable_option(socket, IPPROTO_TCP, TCP_NODELAY);
    if (route.small_mss) set_tcp_option(socket, TCP_MAXSEG, small_mss_bytes);
    // Before Linux 5.7 that takes a privilege. The source address may still choose the interface.
    if (route.device != 0 && !bind_to_device(socket, route.device) && errno != EPERM &&
        errno != ENOPROTOOPT)
        return last_error();
    if (route.source) {
        enable_option(socket, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT);
        const SocketAddress source = route.source->with_port(0, route.scope);
        if (bind(socket.get(), source.get(), source.size) != 0) return last_error();
    }
    if (connect(socket.get(), target.get(), target.size) == 0 || errno == EINPROGRESS) return {};
    return last_error();
}

std::error_code connect_result(const Descriptor& socket) noexcept {
    int error = 0;
    socklen_t size = sizeof error;
    if (getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &error, &size) != 0) return last_error();
    return {error, std::generic_category()};
}

void reset_on_close(const Descriptor& socket) noexcept {
    const linger abort{1, 0};
    setsockopt(socket.get(), SOL_SOCKET, SO_LINGER, &abort, sizeof abort);
}

RoundTrip round_trip_of(const Descriptor& socket) noexcept {
    tcp_info info{};
    socklen_t size = sizeof info;
    getsockopt(socket.get(), IPPROTO_TCP, TCP_INFO, &info, &size);
    return {std::chrono::microseconds(std::min(info.tcpi_min_rtt, info.tcpi_rtt)),
            std::chrono::microseconds(info.tcpi_rtt)};
}

std::optional<Address> local_address(const Descriptor& socket) noexcept {
    return address_by(getsockname, socket);
}

std::optional<Address> remote_address(const Descriptor& socket) noexcept {
    return address_by(getpeername, socket);
}

}  // namespace ferry::net
