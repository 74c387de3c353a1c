#include "framework/wireup/socket.hpp"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cstring>

namespace ferry::wireup {
namespace {

// A message of one buffer, with room for one descriptor.
class Envelope {
public:
    Envelope(void* data, std::size_t size) noexcept : piece_{data, size} {
        header.msg_iov = &piece_;
        header.msg_iovlen = 1;
        header.msg_control = control_.data();
        header.msg_controllen = CMSG_LEN(sizeof(int));
    }

    void enclose(int descriptor) noexcept {
        cmsghdr* control = CMSG_FIRSTHDR(&header);
        *control = {CMSG_LEN(sizeof descriptor), SOL_SOCKET, SCM_RIGHTS};
        std::memcpy(CMSG_DATA(control), &descriptor, sizeof descriptor);
    }
    int enclosed() noexcept {
        int descriptor = -1;
        const cmsghdr* control = CMSG_FIRSTHDR(&header);
        if (control != nullptr && control->cmsg_level == SOL_SOCKET &&
            control->cmsg_type == SCM_RIGHTS) {
            std::memcpy(&descriptor, CMSG_DATA(control), sizeof descriptor);
        }
        return descriptor;
    }

    msghdr header{};

private:
    iovec piece_;
    alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control_{};
};

}  // namespace

// Doubling, and not the hard limit at once: programs that use select() stay below 1,024 if they
// can.
bool raise_descriptor_limit() noexcept {
    rlimit limit{};
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur >= limit.rlim_max) return false;
    limit.rlim_cur = std::min(limit.rlim_cur * 2 + 1, limit.rlim_max);
    return setrlimit(RLIMIT_NOFILE, &limit) == 0;
}

Descriptor open_descriptor(const std::function<int()>& create) noexcept {
    while (true) {
        Descriptor descriptor = Descriptor::open(create);
        if (descriptor || errno != EMFILE) return descriptor;
        if (!raise_descriptor_limit()) {
            errno = EMFILE;
            return descriptor;
        }
    }
}

Descriptor open_socket(int family) noexcept {
    return open_descriptor(
        [family] { return socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0); });
}

void turn_on(const Descriptor& socket, int level, int option) noexcept {
    const int on = 1;
    setsockopt(socket.get(), level, option, &on, sizeof on);
}

std::error_code start_connect(const Route& route, Descriptor& socket) noexcept {
    const bool local = route.carrier.reach == Reach::host;
    const SocketAddress target = local ? SocketAddress::unix_abstract(route.socket_name)
                                       : route.address.with_port(route.port, route.scope);
    socket = open_socket(target.storage.ss_family);
    if (!socket) return last_error();
    if (!local) turn_on(socket, IPPROTO_TCP, TCP_NODELAY);
    if (route.source) {
        turn_on(socket, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT);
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

std::error_code send_whole(const Descriptor& socket, Bytes bytes,
                           const Descriptor& passed) noexcept {
    Envelope envelope(const_cast<std::byte*>(bytes.data()), bytes.size());
    if (passed) {
        envelope.enclose(passed.get());
    } else {
        envelope.header.msg_controllen = 0;
    }
    const ssize_t sent = sendmsg(socket.get(), &envelope.header, MSG_NOSIGNAL);
    if (sent < 0) return last_error();
    if (std::size_t(sent) < bytes.size()) return make_error_code(std::errc::no_buffer_space);
    return {};
}

Received receive_some(const Descriptor& socket, std::span<std::byte> buffer) noexcept {
    Received received;
    Envelope envelope(buffer.data(), buffer.size());
    // A descriptor that finds no free slot is lost, so look first, and make room if need be.
    const auto peek = [&] {
        envelope.header.msg_controllen = CMSG_LEN(sizeof(int));
        const ssize_t size = recvmsg(socket.get(), &envelope.header, MSG_PEEK | MSG_CMSG_CLOEXEC);
        received.size = size < 0 ? 0 : std::size_t(size);
        if (size < 0) return -1;
        errno = (envelope.header.msg_flags & MSG_CTRUNC) != 0 ? EMFILE : 0;
        return envelope.enclosed();
    };
    received.passed = open_descriptor(std::ref(peek));
    if (!received.passed) received.error = last_error();
    if (!received.error && received.size > 0 &&
        recv(socket.get(), buffer.data(), received.size, 0) < 0) {
        received.error = last_error();
    }
    return received;
}

}  // namespace ferry::wireup
