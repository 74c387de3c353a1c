// Sends and receives bytes over a socket, optionally with a descriptor (SCM_RIGHTS). Any thread.
#include <sys/socket.h>

#include <cstring>

#include <ferry/component.hpp>

namespace ferry {
namespace {

// A message of one buffer, with room for one descriptor.
class ScmRightsMessage {
public:
    ScmRightsMessage(void* data, std::size_t size) noexcept : piece_{data, size} {
        header.msg_iov = &piece_;
        header.msg_iovlen = 1;
        header.msg_control = control_.data();
        header.msg_controllen = CMSG_LEN(sizeof(int));
    }

    void attach(int descriptor) noexcept {
        cmsghdr* control = CMSG_FIRSTHDR(&header);
        *control = {CMSG_LEN(sizeof descriptor), SOL_SOCKET, SCM_RIGHTS};
        std::memcpy(CMSG_DATA(control), &descriptor, sizeof descriptor);
    }
    int attached() noexcept {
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

std::error_code send_whole(const Descriptor& socket, Bytes bytes,
                           const Descriptor& passed) noexcept {
    ScmRightsMessage message(const_cast<std::byte*>(bytes.data()), bytes.size());
    if (passed) {
        message.attach(passed.get());
    } else {
        message.header.msg_controllen = 0;
    }
    // MSG_EOR keeps TCP from putting later bytes in the same packet.
    const ssize_t sent = sendmsg(socket.get(), &message.header, MSG_NOSIGNAL | MSG_EOR);
    if (sent < 0) return last_error();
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
        attached = size < 0 ? -1 : message.attached();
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
