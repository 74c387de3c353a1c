// Sends and receives bytes over a socket, optionally with a descriptor (SCM_RIGHTS). Any thread.
#include <sys/socket.h>

#include <cstring>

#include <ferry/component.hpp>

namespace ferry {
namespace {

// A message of one buffer, with room for one descriptor.
struct ScmRightsMessage {
    ScmRightsMessage(void* data, std::size_t size) noexcept : piece{data, size} {}

    iovec piece;
    alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> room{};
    msghdr header{nullptr, 0, &piece, 1, room.data(), CMSG_LEN(sizeof(int)), 0};
    cmsghdr* control = CMSG_FIRSTHDR(&header);
};

}  // namespace

std::error_code send_whole(const Descriptor& socket, Bytes bytes,
                           const Descriptor& passed) noexcept {
    ScmRightsMessage message(const_cast<std::byte*>(bytes.data()), bytes.size());
    const int number = passed.get();
    *message.control = {CMSG_LEN(sizeof number), SOL_SOCKET, SCM_RIGHTS};
    std::memcpy(CMSG_DATA(message.control), &number, sizeof number);
    if (!passed) message.header.msg_controllen = 0;
    ssize_t sent = 0;
    std::error_code error;
    // RLIMIT_NOFILE also bounds the descriptors that a user has in flight, which a full node
    // exceeds as it connects. Descriptor::open raises the limit on EMFILE.
    const auto send = [&] {
        // MSG_EOR keeps TCP from putting later bytes in the same packet.
        sent = sendmsg(socket.get(), &message.header, MSG_NOSIGNAL | MSG_EOR);
        error = sent < 0 ? last_error() : std::error_code();
        errno = error.value() == ETOOMANYREFS ? EMFILE : 0;
        return -1;
    };
    passed ? void(Descriptor::open(std::ref(send))) : void(send());
    if (error) return error;
    if (std::size_t(sent) < bytes.size()) return make_error_code(std::errc::no_buffer_space);
    return {};
}

Received receive_some(const Descriptor& socket, std::span<std::byte> buffer) noexcept {
    Received received;
    ScmRightsMessage message(buffer.data(), buffer.size());
    int attached = -1;
    // A descriptor that arrives at RLIMIT_NOFILE is lost, so peek first, and raise the limit.
    const auto peek = [&] {
        message.header.msg_controllen = CMSG_LEN(sizeof(int));
        const ssize_t size = recvmsg(socket.get(), &message.header, MSG_PEEK | MSG_CMSG_CLOEXEC);
        received.size = size < 0 ? 0 : std::size_t(size);
        if (size >= 0) errno = (message.header.msg_flags & MSG_CTRUNC) != 0 ? EMFILE : 0;
        received.error = last_error();
        if (size >= 0 && message.header.msg_controllen > 0 &&
            message.control->cmsg_type == SCM_RIGHTS)
            std::memcpy(&attached, CMSG_DATA(message.control), sizeof attached);
        return attached;
    };
    received.passed = Descriptor::open(std::ref(peek));
    if (attached >= 0 && !received.passed) received.error = last_error();
    if (!received.error && received.size > 0 &&
        recv(socket.get(), buffer.data(), received.size, 0) < 0) {
        received.error = last_error();
    }
    return received;
}

}  // namespace ferry
