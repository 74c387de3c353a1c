#include "framework/tagged/sender.hpp"

namespace ferry::tagged {
namespace {

using worker::SendBlock;

// The receiver unpacks one fragment while the next is packed. Larger ones would need fewer calls,
// and leave each end idle for longer at the start and the finish.
constexpr std::size_t fragment_size = std::size_t{32} * 1024;

std::size_t pack_piece(const TaggedMessage& message, std::span<std::byte> room) noexcept {
    return std::min(message.pack(const_cast<void*>(message.buffer), room.data(), room.size()),
                    room.size());
}

bool pack_all(const TaggedMessage& message, std::span<std::byte> room) noexcept {
    while (!room.empty()) {
        const std::size_t packed = pack_piece(message, room);
        if (packed == 0) return false;
        room = room.subspan(packed);
    }
    return true;
}

}  // namespace

// A packer's short stores would each fetch a cache line from the peer's core. One long copy
// overwrites whole lines without that, which is three times faster if the cores share no cache.
template <typename Pack>
std::size_t Sender::pack_into(std::span<std::byte> room, Pack pack) noexcept {
    constexpr std::size_t least_bounced = 3072;
    if (endpoint_.has_session || room.size() < least_bounced) return pack(room);
    const std::size_t size = pack({state_.bounce_buffer->data(), room.size()});
    std::memcpy(room.data(), state_.bounce_buffer->data(), size);
    return size;
}

// The completion follows the next poll, so that a caller who waits for it has written the batch.
Status Sender::finish_batched(const TaggedMessage& message, ferry_request* request) noexcept {
    const bool is_unbatched = (message.flags & FERRY_UNBATCHED) != 0;
    if (is_unbatched) endpoint_.write_batch();
    if (is_unbatched || request == nullptr) return FERRY_DONE;
    state_.complete(begin<Send>(*request, message), FERRY_DONE);
    return FERRY_POSTED;
}

Status Sender::post(const TaggedMessage& message, ferry_request* request) noexcept {
    const bool lacks_credit = fits_eager_limit(message) && !can_be_eager(message);
    if (request == nullptr) {
        if (!fits_eager_limit(message) || credit_for(message.size) > state_.credit)
            return FERRY_TOO_LARGE;
        if ((message.flags & FERRY_SYNCHRONOUS) != 0) return FERRY_INVALID;
        if (lacks_credit) ask_for_credit();
        const Status status = endpoint_.refuse_send();
        return status == FERRY_AGAIN && lacks_credit && unsent_.empty() ? FERRY_NO_CREDIT : status;
    }
    Send& send = begin<Send>(*request, message);
    // Credit that has been returned is seen only by a poll, so a rendezvous for lack of it waits
    // for one. Otherwise a rank that only sends would block on a peer that has nothing unexpected.
    const bool must_wait = !unsent_.empty() || lacks_credit;
    Status status = must_wait ? FERRY_AGAIN : start(send);
    if (status == FERRY_AGAIN) status = endpoint_.refuse_send();
    if (status == FERRY_AGAIN) {
        unsent_.push(send);
        endpoint_.await_room();
        return FERRY_POSTED;
    }
    if (status == FERRY_POSTED) return status;
    release(send);
    return status == FERRY_DONE && state_.worker.poller().has_batch()
               ? finish_batched(message, request)
               : status;
}

void Sender::ask_for_credit() noexcept {
    has_asked_for_credit_ =
        has_asked_for_credit_ ||
        endpoint_.try_send(state_.header_tag(), bytes_of(Header{Kind::credit_wanted}), {}) !=
            Sent::no_room;
}

// Sends the envelope. Returns FERRY_POSTED if the send now awaits an answer, FERRY_AGAIN if there
// is no room, or else its result.
Status Sender::start(Send& send) noexcept try {
    const TaggedMessage& message = send.message;
    const bool is_eager = can_be_eager(message) || pipeline_depth(message) > 1;
    const bool needs_reply = !is_eager || (message.flags & FERRY_SYNCHRONOUS) != 0;
    if (needs_reply && send.id == 0) assign_id(send);
    if (!is_eager && !fits_eager_limit(message) && message.pack == nullptr &&
        send.region == nullptr) {
        if (!endpoint_.is_open()) return FERRY_AGAIN;  // The link decides how it is registered.
        const std::span memory(static_cast<std::byte*>(const_cast<void*>(message.buffer)),
                               message.size);
        send.region = &state_.worker.add_region(
            std::make_unique<rma::Region>(state_.worker, memory, FERRY_READ), &endpoint_);
    }
    const Status status =
        is_eager ? send_eager(message, needs_reply ? send.id : 0) : send_rendezvous(send);
    if (status < 0 || status == FERRY_AGAIN) return status;
    if ((message.flags & FERRY_UNBATCHED) != 0 && status == FERRY_POSTED) endpoint_.write_batch();
    if (!needs_reply) return FERRY_DONE;
    awaiting_reply_[send.id - 1] = &send;
    return FERRY_POSTED;
} catch (const std::bad_alloc&) {
    return FERRY_NO_RESOURCES;
}

Status Sender::send_eager_in_general(const TaggedMessage& message, std::uint32_t send_id) noexcept {
    if (loopback_ != nullptr) {
        if (message.pack == nullptr) return send_to_self(message, send_id, true, bytes_in(message));
        const std::span packed(state_.bounce_buffer->data(), message.size);
        return pack_all(message, packed) ? send_to_self(message, send_id, true, packed)
                                         : FERRY_BAD_BUFFER;
    }
    if (const unsigned depth = pipeline_depth(message); depth > 1)
        return send_pipelined(message, send_id, depth);
    const EagerHeader full{
        {.kind = Kind::eager, .send_id = send_id}, message.tag, message.immediate};
    const bool needs_header = send_id != 0 || message.immediate != 0;
    const Tag tag = needs_header ? state_.header_tag() : state_.headerless_tag;
    const Bytes header = needs_header ? bytes_of(full) : bytes_of(message.tag);
    if (message.pack == nullptr)
        return status_of(endpoint_.try_send(tag, header, bytes_in(message)));

    // Room that has been reserved must be sent, so a failure leaves an empty message.
    bool is_packed = true;
    const std::size_t size = header.size() + message.size;
    const Sent sent = endpoint_.try_send_packed(tag, size, [&](std::byte* room) {
        copy_few_bytes(header, room);
        is_packed = pack_into({room + header.size(), message.size}, [&](std::span<std::byte> into) {
                        return pack_all(message, into) ? into.size() : 0;
                    }) == message.size;
        return is_packed ? size : 0;
    });
    return is_packed ? status_of(sent) : FERRY_BAD_BUFFER;
}

// The channel has promised room for all of it. The first fragment comes with the envelope.
Status Sender::send_pipelined(const TaggedMessage& message, std::uint32_t send_id,
                              unsigned depth) noexcept {
    const RendezvousHeader first{
        {{.kind = Kind::pipelined, .send_id = send_id}, message.tag, message.immediate},
        message.size};
    const Header later{Kind::fragment};
    const std::size_t piece = (message.size + depth - 1) / depth;
    Sent sent = Sent::yes;
    for (std::size_t at = 0; at < message.size && sent != Sent::no_room; at += piece) {
        sent =
            endpoint_.try_send(state_.header_tag(), at == 0 ? bytes_of(first) : bytes_of(later),
                               bytes_in(message).subspan(at, std::min(piece, message.size - at)));
    }
    if (sent != Sent::no_room) return status_of(sent);
    endpoint_.abort(std::errc::not_enough_memory);
    return FERRY_NO_RESOURCES;
}

// It is matched at once, which spares a copy. Replies and fragments take the channel.
Receive* Sender::match_send_to_self(const TaggedMessage& message, std::uint32_t send_id,
                                    bool is_eager, Bytes body) {
    return loopback_->match(
        {{&endpoint_, message.tag, message.immediate, message.size}, send_id, is_eager, body});
}

Status Sender::send_to_self(const TaggedMessage& message, std::uint32_t send_id, bool is_eager,
                            Bytes body) noexcept try {
    if (!endpoint_.is_open()) return FERRY_AGAIN;
    if (Receive* received = match_send_to_self(message, send_id, is_eager, body))
        state_.complete(*received, FERRY_DONE);
    wake_waiters();
    return FERRY_DONE;
} catch (const std::bad_alloc&) {
    return FERRY_NO_RESOURCES;
}

// The completion comes last, since it may send too.
[[gnu::flatten]] Status Sender::send_to_self_and_complete(const TaggedMessage& message) noexcept
    try {
    Receive* received = match_send_to_self(message, 0, true, bytes_in(message));
    credit_ -= credit_for(message.size);
    if (received != nullptr) state_.worker.dispatcher().run_completion(*received);
    wake_waiters();
    return FERRY_DONE;
} catch (const std::bad_alloc&) {
    return FERRY_NO_RESOURCES;
}

Status Sender::send_rendezvous(Send& send) noexcept {
    const TaggedMessage& message = send.message;
    const Key key = send.region != nullptr ? send.region->key() : Key{};
    const Bytes body = send.region != nullptr ? bytes_of(key) : Bytes();
    if (fits_eager_limit(message)) ask_for_credit();
    if (loopback_ != nullptr) return send_to_self(message, send.id, false, body);
    const RendezvousHeader header{
        {{.kind = Kind::rendezvous, .send_id = send.id}, message.tag, message.immediate},
        message.size};
    return status_of(endpoint_.try_send(state_.header_tag(), bytes_of(header), body));
}

// A packer may be unable to stop at `wanted`, so the receiver cuts the last fragment.
Status Sender::send_fragment(Send& send) noexcept {
    const TaggedMessage& message = send.message;
    const std::size_t most = std::min(message.size - send.sent, fragment_size);
    std::size_t size = most;
    const Sent sent =
        endpoint_.try_send_packed(state_.header_tag(), sizeof(Header) + most, [&](std::byte* room) {
            copy_few_bytes(bytes_of(Header{Kind::fragment}), room);
            const std::span piece(room + sizeof(Header), most);
            if (message.pack != nullptr) {
                size = pack_into(
                    piece, [&](std::span<std::byte> into) { return pack_piece(message, into); });
            } else {
                copy_bytes(bytes_in(message).subspan(send.sent, most), piece.data());
            }
            return sizeof(Header) + size;
        });
    if (sent != Sent::no_room) send.sent += size;
    return size == 0 ? FERRY_BAD_BUFFER : status_of(sent);
}

SendBlock Sender::send_pending() noexcept {
    const bool may_call_back = state_.worker.dispatcher().allowed();
    const SendBlock left = send_envelopes(may_call_back);
    return left != SendBlock::none ? left : send_fragments(may_call_back);
}

SendBlock Sender::send_envelopes(bool may_call_back) noexcept {
    while (!unsent_.empty()) {
        Send& send = unsent_.front();
        const TaggedMessage& message = send.message;
        // During the close no credit arrives, and no rendezvous could finish.
        if (state_.is_closed && fits_eager_limit(message))
            credit_ = std::max(credit_, credit_for(message.size));
        const bool packs_or_lacks_credit =
            fits_eager_limit(message) && (message.pack != nullptr || !can_be_eager(message));
        if (!may_call_back && (packs_or_lacks_credit || loopback_ != nullptr))
            return SendBlock::until_callbacks_may_run;
        const Status status = start(send);
        if (status == FERRY_AGAIN) return SendBlock::until_room;
        unsent_.pop();
        if (status != FERRY_POSTED) finish(send, status);
    }
    return SendBlock::none;
}

SendBlock Sender::send_fragments(bool may_call_back) noexcept {
    while (!fragmented_.empty()) {
        Send& send = fragmented_.front();
        if (!may_call_back && send.message.pack != nullptr)
            return SendBlock::until_callbacks_may_run;
        const Status status = send_fragment(send);
        if (status == FERRY_AGAIN) return SendBlock::until_room;
        if (status < 0 || send.sent >= send.wanted)
            finish(fragmented_.pop(), status < 0 ? status : FERRY_DONE);
    }
    return SendBlock::none;
}

bool Sender::on_reply(const Reply& reply) noexcept {
    if (reply.kind == Kind::credit) {
        if (reply.bytes > state_.credit - credit_) return false;
        credit_ += reply.bytes;
        has_asked_for_credit_ = false;
        return true;
    }
    Send* send = take_awaiting_reply(reply.send_id);
    if (send == nullptr) return false;
    const bool is_valid = reply.kind == Kind::finished
                              ? reply.status <= FERRY_DONE && reply.status >= FERRY_BAD_BUFFER
                              : reply.bytes > 0 && reply.bytes <= send->message.size;
    if (!is_valid || reply.kind == Kind::finished) {
        finish(*send, is_valid ? Status(reply.status) : FERRY_PEER_LOST);
        return is_valid;
    }
    send->wanted = reply.bytes;
    fragmented_.push(*send);
    endpoint_.await_room();
    return true;
}

void Sender::on_end(Status status) noexcept {
    for (Send*& send : awaiting_reply_) {
        if (send != nullptr) finish(*std::exchange(send, nullptr), status);
    }
    while (!fragmented_.empty()) finish(fragmented_.pop(), status);
    while (!unsent_.empty()) finish(unsent_.pop(), status);
}

void Sender::assign_id(Send& send) {
    if (free_ids_.empty()) {
        free_ids_.reserve(
            std::bit_ceil(awaiting_reply_.size() + 1));  // So that release() cannot fail.
        awaiting_reply_.push_back(nullptr);
        free_ids_.push_back(std::uint32_t(awaiting_reply_.size()));
    }
    send.id = free_ids_.back();
    free_ids_.pop_back();
}

Send* Sender::take_awaiting_reply(std::uint32_t send_id) noexcept {
    return send_id - 1 < awaiting_reply_.size()
               ? std::exchange(awaiting_reply_[send_id - 1], nullptr)
               : nullptr;
}

void Sender::release(Send& send) noexcept {
    if (send.id != 0) free_ids_.push_back(send.id);
    if (send.region != nullptr) state_.worker.remove_region(*send.region);
}

void Sender::finish(Send& send, Status status) noexcept {
    release(send);
    state_.complete(send, status);
}

}  // namespace ferry::tagged
