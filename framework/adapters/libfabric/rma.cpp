// The calls of fi_rma(3), and the transfers of those and of atomics.
#include "endpoint.hpp"

namespace ferry::libfabric {
namespace {

template <std::uint64_t Direction>
ssize_t transfer_as_given(fid_ep* handle, const fi_msg_rma& message, std::uint64_t flags) noexcept {
    Endpoint& endpoint = Endpoint::of(handle);
    if (Direction == FI_READ) flags &= ~FI_INJECT;
    return endpoint.post(message.iov_count, [&] {
        return endpoint.one_sided.post(message, flags | FI_RMA | Direction);
    });
}

template <std::uint64_t Direction>
ssize_t transfer_message(fid_ep* handle, const fi_msg_rma* message, std::uint64_t flags) noexcept {
    if ((flags & ~(one_sided_flags | (Direction == FI_WRITE ? FI_REMOTE_CQ_DATA : 0))) != 0)
        return -FI_EBADFLAGS;
    return transfer_as_given<Direction>(handle, *message, Endpoint::of(handle).tx.with(flags));
}

template <std::uint64_t Direction>
ssize_t transfer_pieces(fid_ep* handle, const iovec* pieces, void** /*descriptors*/,
                        std::size_t count, fi_addr_t target, std::uint64_t offset,
                        std::uint64_t key, void* context) noexcept {
    const fi_rma_iov remote{offset, total_size({pieces, count}), key};
    return transfer_as_given<Direction>(handle,
                                        {pieces, nullptr, count, target, &remote, 1, context, 0},
                                        Endpoint::of(handle).tx.defaults());
}

template <std::uint64_t Direction, typename Pointer>
ssize_t transfer(fid_ep* handle, Pointer bytes, std::size_t size, void* /*descriptor*/,
                 fi_addr_t target, std::uint64_t offset, std::uint64_t key,
                 void* context) noexcept {
    const iovec piece{const_cast<void*>(bytes), size};
    return transfer_pieces<Direction>(handle, &piece, nullptr, 1, target, offset, key, context);
}

ssize_t write_one(fid_ep* handle, const void* bytes, fi_rma_iov remote, fi_addr_t target,
                  void* context, std::uint64_t data, std::uint64_t flags) noexcept {
    const iovec piece{const_cast<void*>(bytes), remote.len};
    return transfer_as_given<FI_WRITE>(
        handle, {&piece, nullptr, 1, target, &remote, 1, context, data}, flags);
}

}  // namespace

fi_ops_rma rma_functions{
    .size = sizeof(fi_ops_rma),
    .read = transfer<FI_READ, void*>,
    .readv = transfer_pieces<FI_READ>,
    .readmsg = transfer_message<FI_READ>,
    .write = transfer<FI_WRITE, const void*>,
    .writev = transfer_pieces<FI_WRITE>,
    .writemsg = transfer_message<FI_WRITE>,
    .inject =
        [](fid_ep* handle, const void* bytes, std::size_t size, fi_addr_t target,
           std::uint64_t offset, std::uint64_t key) {
            return write_one(handle, bytes, {offset, size, key}, target, nullptr, 0, FI_INJECT);
        },
    .writedata =
        [](fid_ep* handle, const void* bytes, std::size_t size, void* /*descriptor*/,
           std::uint64_t data, fi_addr_t target, std::uint64_t offset, std::uint64_t key,
           void* context) {
            return write_one(handle, bytes, {offset, size, key}, target, context, data,
                             Endpoint::of(handle).tx.defaults() | FI_REMOTE_CQ_DATA);
        },
    .injectdata =
        [](fid_ep* handle, const void* bytes, std::size_t size, std::uint64_t data,
           fi_addr_t target, std::uint64_t offset, std::uint64_t key) {
            return write_one(handle, bytes, {offset, size, key}, target, nullptr, data,
                             FI_INJECT | FI_REMOTE_CQ_DATA);
        }};

// `start(transfer)` prepares it, and returns the status of its first step or nothing for no memory.
template <typename Start>
ssize_t RmaQueue::with_transfer(fi_addr_t target, std::uint64_t key, Start start) noexcept {
    ferry_endpoint* peer = endpoint_.peers->find(target);
    if (peer == nullptr) return -FI_EINVAL;
    if (under_way_ == tx_size) return -FI_EAGAIN;
    Transfer* transfer = pool_.take();
    if (transfer == nullptr) return -FI_ENOMEM;
    transfer->completion = locked_completion<Transfer, advance>;
    transfer->peer = peer;
    ferry_numbered_key(key, &transfer->key);
    const std::optional<Status> status = start(*transfer);
    if (!status) {
        pool_.give_back(transfer);
        return -FI_ENOMEM;
    }
    ++under_way_;
    advance(*transfer, *status);
    return 0;
}

ssize_t RmaQueue::post(const fi_msg_rma& message, std::uint64_t flags) noexcept {
    const std::size_t size = total_size(pieces_of(message));
    if (message.rma_iov_count != 1 || message.rma_iov->len < size) return -FI_EINVAL;
    if ((flags & FI_INJECT) != 0 && size > inject_size) return -FI_EMSGSIZE;
    return with_transfer(
        message.addr, message.rma_iov->key, [&](Transfer& transfer) -> std::optional<Status> {
            if (!transfer.prepare(endpoint_, message.context, flags, pieces_of(message)))
                return std::nullopt;
            transfer.offset = message.rma_iov->addr;
            transfer.notice = {message.data % has_cq_data, size};
            return move_next_piece(transfer);
        });
}

ssize_t RmaQueue::post_atomic(const fi_msg_atomic& message, const Update& update, void* result,
                              std::uint64_t flags) noexcept {
    return with_transfer(message.addr, message.rma_iov->key,
                         [&](Transfer& transfer) -> std::optional<Status> {
                             transfer.prepare(endpoint_, message.context, flags & ~FI_INJECT, {});
                             return ferry_atomic(transfer.peer, &update, result, &transfer.key,
                                                 message.rma_iov->addr, &transfer);
                         });
}

Status RmaQueue::move_next_piece(Transfer& transfer) noexcept {
    const std::span piece = transfer.buffer.take();
    const std::uint64_t offset = std::exchange(transfer.offset, transfer.offset + piece.size());
    return (transfer.flags & FI_READ) != 0 ? ferry_get(transfer.peer, piece.data(), piece.size(),
                                                       &transfer.key, offset, &transfer)
                                           : ferry_put(transfer.peer, piece.data(), piece.size(),
                                                       &transfer.key, offset, &transfer);
}

// `status` is that of the transfer's last step.
void RmaQueue::advance(Transfer& transfer, Status status) noexcept {
    while (status == FERRY_DONE && !transfer.buffer.is_used_up())
        status = move_next_piece(transfer);
    if (status == FERRY_DONE && (transfer.flags & FI_REMOTE_CQ_DATA) != 0) {
        transfer.flags &= ~FI_REMOTE_CQ_DATA;
        status = ferry_send(transfer.peer, Endpoint::remote_writes, &transfer.notice,
                            sizeof transfer.notice, nullptr, 0, &transfer);
    }
    if (status == FERRY_POSTED) return;
    RmaQueue& queue = transfer.endpoint->one_sided;
    queue.endpoint_.complete(transfer.flags, transfer.context, status);
    --queue.under_way_;
    queue.pool_.give_back(&transfer);
}

void RmaQueue::on_remote_write(ferry_endpoint* source, Bytes notice) noexcept {
    RemoteWrite write{};
    if (notice.size() != sizeof write || !endpoint_.rx.queue) return;
    std::memcpy(&write, notice.data(), sizeof write);
    endpoint_.rx.queue->push({.entry = {nullptr, FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA,
                                        write.size, nullptr, write.data},
                              .source = endpoint_.source_of(source)});
}

}  // namespace ferry::libfabric
