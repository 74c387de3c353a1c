// The calls of fi_msg(3) and fi_tagged(3), which all come down to one send and one receive.
#include "endpoint.hpp"

namespace ferry::libfabric {
namespace {

constexpr std::uint64_t send_flags = default_tx_flags | FI_REMOTE_CQ_DATA | FI_MORE;
constexpr std::uint64_t untagged_receive_flags = default_rx_flags | FI_MORE;
constexpr std::uint64_t tagged_receive_flags =
    FI_COMPLETION | FI_PEEK | FI_CLAIM | FI_DISCARD | FI_MORE;

template <std::uint64_t Kind>
ssize_t send_as_given(Endpoint& endpoint, const Message& message, std::uint64_t flags) noexcept {
    return endpoint.post(message.iov_count,
                         [&] { return endpoint.sender.post(message, flags | Kind | FI_SEND); });
}

template <std::uint64_t Kind>
[[gnu::flatten]] ssize_t send_message(fid_ep* handle, const Message* message,
                                      std::uint64_t flags) noexcept {
    if ((flags & ~send_flags) != 0) return -FI_EBADFLAGS;
    Endpoint& endpoint = Endpoint::of(handle);
    return send_as_given<Kind>(endpoint, *message, endpoint.tx.with(flags));
}

template <std::uint64_t Kind>
ssize_t send_pieces(fid_ep* handle, const iovec* pieces, void** /*descriptors*/, std::size_t count,
                    fi_addr_t to, std::uint64_t tag, void* context) noexcept {
    const Message message{pieces, nullptr, count, to, tag, 0, context, 0};
    return send_message<Kind>(handle, &message, Endpoint::of(handle).tx.default_flags);
}

template <std::uint64_t Kind>
ssize_t send(fid_ep* handle, const void* bytes, std::size_t size, void* /*descriptor*/,
             fi_addr_t to, std::uint64_t tag, void* context) noexcept {
    const iovec piece{const_cast<void*>(bytes), size};
    return send_pieces<Kind>(handle, &piece, nullptr, 1, to, tag, context);
}

template <std::uint64_t Kind>
ssize_t send_data(fid_ep* handle, const void* bytes, std::size_t size, void* /*descriptor*/,
                  std::uint64_t data, fi_addr_t to, std::uint64_t tag, void* context) noexcept {
    const iovec piece{const_cast<void*>(bytes), size};
    const Message message{&piece, nullptr, 1, to, tag, 0, context, data};
    return send_message<Kind>(handle, &message,
                              Endpoint::of(handle).tx.default_flags | FI_REMOTE_CQ_DATA);
}

template <std::uint64_t Kind, std::uint64_t Flags = FI_REMOTE_CQ_DATA>
[[gnu::flatten]] ssize_t inject_data(fid_ep* handle, const void* bytes, std::size_t size,
                                     std::uint64_t data, fi_addr_t to, std::uint64_t tag) noexcept {
    const iovec piece{const_cast<void*>(bytes), size};
    return send_as_given<Kind>(Endpoint::of(handle),
                               {&piece, nullptr, 1, to, tag, 0, nullptr, data}, Flags | FI_INJECT);
}

template <std::uint64_t Kind>
ssize_t inject(fid_ep* handle, const void* bytes, std::size_t size, fi_addr_t to,
               std::uint64_t tag) noexcept {
    return inject_data<Kind, 0>(handle, bytes, size, 0, to, tag);
}

template <std::uint64_t Kind>
constexpr std::uint64_t receive_flags =
    Kind == FI_TAGGED ? tagged_receive_flags : untagged_receive_flags;

template <std::uint64_t Kind>
[[gnu::flatten]] ssize_t receive_message(fid_ep* handle, const Message* message,
                                         std::uint64_t flags) noexcept {
    if ((flags & ~receive_flags<Kind>) != 0) return -FI_EBADFLAGS;
    Endpoint& endpoint = Endpoint::of(handle);
    // A peek leaves an entry in the queue, so the read that follows it makes no progress.
    if ((flags & FI_PEEK) != 0) endpoint.context.progress();
    return endpoint.post(message->iov_count, [&] {
        return endpoint.receiver.post(*message, endpoint.rx.with(flags) | Kind | FI_RECV);
    });
}

template <std::uint64_t Kind>
ssize_t receive_pieces(fid_ep* handle, const iovec* pieces, void** /*descriptors*/,
                       std::size_t count, fi_addr_t from, std::uint64_t tag, std::uint64_t ignored,
                       void* context) noexcept {
    const Message message{pieces, nullptr, count, from, tag, ignored, context, 0};
    return receive_message<Kind>(handle, &message,
                                 Endpoint::of(handle).rx.default_flags & receive_flags<Kind>);
}

template <std::uint64_t Kind>
ssize_t receive(fid_ep* handle, void* into, std::size_t size, void* /*descriptor*/, fi_addr_t from,
                std::uint64_t tag, std::uint64_t ignored, void* context) noexcept {
    const iovec piece{into, size};
    return receive_pieces<Kind>(handle, &piece, nullptr, 1, from, tag, ignored, context);
}

}  // namespace

fi_ops_tagged tagged_functions{.size = sizeof(fi_ops_tagged),
                               .recv = receive<FI_TAGGED>,
                               .recvv = receive_pieces<FI_TAGGED>,
                               .recvmsg = receive_message<FI_TAGGED>,
                               .send = send<FI_TAGGED>,
                               .sendv = send_pieces<FI_TAGGED>,
                               .sendmsg = send_message<FI_TAGGED>,
                               .inject = inject<FI_TAGGED>,
                               .senddata = send_data<FI_TAGGED>,
                               .injectdata = inject_data<FI_TAGGED>};

// These have a matcher of their own, in which every tag is 0.
fi_ops_msg message_functions{
    .size = sizeof(fi_ops_msg),
    .recv =
        [](fid_ep* handle, void* into, std::size_t size, void* descriptor, fi_addr_t from,
           void* context) {
            return receive<FI_MSG>(handle, into, size, descriptor, from, 0, 0, context);
        },
    .recvv =
        [](fid_ep* handle, const iovec* pieces, void** descriptors, std::size_t count,
           fi_addr_t from, void* context) {
            return receive_pieces<FI_MSG>(handle, pieces, descriptors, count, from, 0, 0, context);
        },
    .recvmsg =
        [](fid_ep* handle, const fi_msg* plain, std::uint64_t flags) {
            const Message message = as_tagged(*plain);
            return receive_message<FI_MSG>(handle, &message, flags);
        },
    .send =
        [](fid_ep* handle, const void* bytes, std::size_t size, void* descriptor, fi_addr_t to,
           void* context) { return send<FI_MSG>(handle, bytes, size, descriptor, to, 0, context); },
    .sendv =
        [](fid_ep* handle, const iovec* pieces, void** descriptors, std::size_t count, fi_addr_t to,
           void* context) {
            return send_pieces<FI_MSG>(handle, pieces, descriptors, count, to, 0, context);
        },
    .sendmsg =
        [](fid_ep* handle, const fi_msg* plain, std::uint64_t flags) {
            const Message message = as_tagged(*plain);
            return send_message<FI_MSG>(handle, &message, flags);
        },
    .inject = [](fid_ep* handle, const void* bytes, std::size_t size,
                 fi_addr_t to) { return inject<FI_MSG>(handle, bytes, size, to, 0); },
    .senddata =
        [](fid_ep* handle, const void* bytes, std::size_t size, void* descriptor,
           std::uint64_t data, fi_addr_t to, void* context) {
            return send_data<FI_MSG>(handle, bytes, size, descriptor, data, to, 0, context);
        },
    .injectdata =
        [](fid_ep* handle, const void* bytes, std::size_t size, std::uint64_t data, fi_addr_t to) {
            return inject_data<FI_MSG>(handle, bytes, size, data, to, 0);
        }};

}  // namespace ferry::libfabric
