#include "endpoint.hpp"

namespace ferry::libfabric {

ssize_t SendQueue::post(const Message& message, std::uint64_t flags) noexcept {
    ferry_endpoint* peer = endpoint_.peers->find(message.addr);
    const std::size_t size = total_size(pieces_of(message));
    if (peer == nullptr) return -FI_EINVAL;
    if ((flags & FI_INJECT) != 0 && size > inject_size) return -FI_EMSGSIZE;
    // MPICH asks for it on every send, for the sake of its windows alone.
    if (endpoint_.domain->fabric->is_for_mpi) flags &= ~remote_completion_flags;

    TaggedMessage tagged{
        .tag = message.tag,
        .immediate =
            (flags & FI_REMOTE_CQ_DATA) != 0 ? message.data % has_cq_data | has_cq_data : 0,
        .size = size,
        .flags = (flags & FI_MATCH_COMPLETE) != 0 ? std::uint64_t{FERRY_SYNCHRONOUS} : 0};
    const bool is_plain_inject =
        (flags & (FI_INJECT | FI_COMPLETION | remote_completion_flags | FI_MATCH_COMPLETE)) ==
            FI_INJECT &&
        message.iov_count == 1;
    if (!is_plain_inject) return post_with_request(message, flags, peer, tagged);

    tagged.buffer = message.msg_iov->iov_base;
    const Status status = ferry_tagged_send(endpoint_.matcher_for(flags), peer, &tagged, nullptr);
    if (status == FERRY_DONE) [[likely]] {
        endpoint_.complete(flags, message.context, status);
        return 0;
    }
    return should_copy(peer, status) ? post_with_request(message, flags, peer, tagged)
                                     : -error_for(status);
}

// The caller can wait for room in the link. But to wait for credit would hold up later messages
// that have their receives, and to wait for a connection would make its peers connect one by one.
bool SendQueue::should_copy(ferry_endpoint* peer, Status refusal) const noexcept {
    if (refusal == FERRY_AGAIN) return injects_ < tx_size && ferry_connect(peer) == FERRY_AGAIN;
    return refusal == FERRY_NO_CREDIT || refusal == FERRY_TOO_LARGE;
}

ssize_t SendQueue::post_with_request(const Message& message, std::uint64_t flags,
                                     ferry_endpoint* peer, TaggedMessage& tagged) noexcept {
    Send* send = pool_.take();
    if (send == nullptr) return -FI_ENOMEM;
    if (!send->prepare(endpoint_, message.context, flags, pieces_of(message))) {
        pool_.give_back(send);
        return -FI_ENOMEM;
    }
    injects_ += (flags & FI_INJECT) != 0 ? 1 : 0;
    send->completion = locked_completion<Send, on_sent>;
    send->peer = peer;
    tagged.buffer = send->buffer.is_contiguous() ? send->buffer.base() : &send->buffer;
    tagged.pack = send->buffer.is_contiguous() ? nullptr : IoVector::pack;
    const Status status = ferry_tagged_send(endpoint_.matcher_for(flags), peer, &tagged, send);
    if (status != FERRY_POSTED) on_sent(*send, status);
    return 0;
}

void SendQueue::on_sent(Send& send, Status status) noexcept {
    if (status == FERRY_DONE && (send.flags & remote_completion_flags) != 0) [[unlikely]] {
        send.completion = locked_completion<Send, on_arrival>;
        status = ferry_ping(send.peer, &send);
        if (status != FERRY_POSTED) on_arrival(send, status);
        return;
    }
    finish(send, status);
}

// A peer that closes meanwhile has been given all that was sent.
void SendQueue::on_arrival(Send& send, Status status) noexcept {
    finish(send, status == FERRY_CLOSED ? FERRY_DONE : status);
}

void SendQueue::finish(Send& send, Status status) noexcept {
    SendQueue& queue = send.endpoint->sender;
    queue.endpoint_.complete(send.flags, send.context, status);
    queue.injects_ -= (send.flags & FI_INJECT) != 0 ? 1 : 0;
    queue.pool_.give_back(&send);
}

}  // namespace ferry::libfabric
