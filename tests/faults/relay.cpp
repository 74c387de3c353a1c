#include "tests/faults/relay.hpp"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>

#include <list>
#include <random>

#include "framework/net/listener.hpp"
#include "framework/wireup/handshake.hpp"

namespace ferry::test {

using namespace net;
using namespace wireup;

Route route_to(const RecordBytes& record) {
    const ModexRecord decoded = ModexRecord::decode(record).value();
    const Reach reach = decoded.socket_name.empty() ? Reach::network : Reach::host;
    return {{"", reach}, decoded.socket_name, Address::parse("127.0.0.1").value(), decoded.port};
}

Descriptor connect_to(const Route& route) {
    Descriptor socket;
    if (start_connect(route, socket)) return {};
    pollfd writable{socket.get(), POLLOUT, 0};
    if (::poll(&writable, 1, -1) != 1 || connect_result(socket)) return {};
    fcntl(socket.get(), F_SETFL, 0);
    return socket;
}

Relay::Relay(const RecordBytes& record, Filter filter, const char* source)
    : filter_(std::move(filter)), target_(route_to(record)) {
    if (source != nullptr) target_.source = Address::parse(source);
    ModexRecord shown = ModexRecord::decode(record).value();
    if (target_.transport.reach == Reach::host) {
        Listeners listeners;
        listeners.listen_on_host();
        listener_ = std::move(listeners.sockets.front());
        shown.socket_name = listeners.socket_name;
    } else {
        SocketAddress address = target_.address.with_port(0);
        listener_ = open_socket(AF_INET);
        enable_option(listener_, IPPROTO_TCP, TCP_NODELAY);
        if (bind(listener_.get(), address.get(), address.size) != 0 ||
            listen(listener_.get(), 64) != 0 ||
            getsockname(listener_.get(), address.get(), &address.size) != 0) {
            throw std::system_error(last_error());
        }
        shown.port = address.port();
    }
    record_ = shown.encode();
    thread_ = std::thread([this] { run(); });
}

Relay::~Relay() {
    stopping_ = true;
    thread_.join();
}

void Relay::run() {
    std::list<Connection> connections;
    for (std::size_t accepted = 0; !stopping_;) {
        std::vector<pollfd> ready{{listener_.get(), POLLIN, 0}};
        for (const Connection& each : connections) {
            for (const Descriptor& side : each.ends) ready.push_back({side.get(), POLLIN, 0});
        }
        if (::poll(ready.data(), ready.size(), 5) <= 0) continue;
        std::size_t at = 1;
        connections.remove_if([&](Connection& each) {
            const bool dialer = ready[at++].revents != 0;
            const bool listener = ready[at++].revents != 0;
            return (dialer && !forward(each, 0)) || (listener && !forward(each, 1));
        });
        if (ready[0].revents == 0) continue;
        auto dialer = Descriptor::open(
            [&] { return accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC); });
        Descriptor listener = connect_to(target_);
        if (dialer && listener)
            connections.push_back({accepted++, {std::move(dialer), std::move(listener)}});
    }
}

std::string Relay::endings() const {
    const std::lock_guard lock(mutex_);
    return endings_;
}

bool Relay::end(const Connection& connection, const char* doing, std::error_code error) {
    const std::lock_guard lock(mutex_);
    endings_ += std::to_string(connection.number) + " " + doing + ": " +
                (error ? error.message() : "end of stream") + "\n";
    return false;
}

// False when the connection is over.
bool Relay::forward(Connection& connection, std::size_t from) {
    std::array<std::byte, 16384> buffer{};
    const bool handshaking = connection.carried < 7 * sizeof(Packet);
    const Received received =
        receive_some(connection.ends[from],
                     std::span(buffer).first(handshaking ? sizeof(Packet) : buffer.size()));
    if (received.size == 0 || received.error)
        return end(connection, from == 0 ? "from the dialer" : "from the listener", received.error);
    if (connection.silenced) return true;

    const Bytes bytes(buffer.data(), received.size);
    const Verdict verdict = filter_({connection.number, connection.carried, from == 0, bytes});
    connection.carried += bytes.size();
    if (verdict == Verdict::pass) {
        const std::error_code error = send_whole(connection.ends[1 - from], bytes, received.passed);
        return !error || end(connection, from == 0 ? "to the listener" : "to the dialer", error);
    }

    ++faults_;
    if (verdict == Verdict::reset) {
        for (const Descriptor& side : connection.ends) reset_on_close(side);
    }
    connection.silenced = verdict == Verdict::silence;
    return connection.silenced;
}

Relay::Filter reset_now_and_then(std::uint32_t seed, const std::atomic<bool>& enough) {
    return [seed, &enough](const Relay::Piece& piece) {
        std::mt19937 random(seed + std::uint32_t(piece.connection));
        const std::size_t limit = random() % (random() % 4 == 0 ? 200'000 : 4'000);
        const bool due = piece.before + piece.bytes.size() > 5 * sizeof(wireup::Packet) + limit;
        return due && !enough ? Relay::Verdict::reset : Relay::Verdict::pass;
    };
}

}  // namespace ferry::test
