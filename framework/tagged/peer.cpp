#include "framework/tagged/peer.hpp"

namespace ferry::tagged {
namespace {

// Takes a header off the front of `bytes`. Nothing if they are too few.
template <typename Struct>
std::optional<Struct> take(Bytes& bytes) noexcept {
    if (bytes.size() < sizeof(Struct)) return std::nullopt;
    Struct header;
    std::memcpy(static_cast<void*>(&header), bytes.data(), sizeof header);
    bytes = bytes.subspan(sizeof header);
    return header;
}

}  // namespace

// An empty message is what a sender leaves when its packer fails.
void Peer::on_message(Tag tag, Bytes message) noexcept try {
    if (has_failed_ || message.empty()) [[unlikely]]
        return;
    if (!(tag == headerless_tag_ ? on_headerless_message(message)
                                 : on_message_with_header(message)))
        abort(std::errc::protocol_error);
} catch (const std::bad_alloc&) {
    abort(std::errc::not_enough_memory);
}

bool Peer::on_headerless_message(Bytes message) {
    const auto tag = take<std::uint64_t>(message);
    if (tag) on_arrival({{&endpoint_, *tag, 0, message.size()}, 0, true, message});
    return tag.has_value();
}

bool Peer::on_message_with_header(Bytes message) {
    switch (Kind(message[0])) {
        case Kind::eager: {
            const auto header = take<EagerHeader>(message);
            if (!header) return false;
            on_arrival({envelope_in(*header, message.size()), header->send_id, true, message});
            return true;
        }
        case Kind::pipelined: {
            const auto header = take<RendezvousHeader>(message);
            return header &&
                   receiver.begin_pipelined(envelope_in(*header, header->size), header->send_id) &&
                   receiver.on_fragment(message);
        }
        case Kind::rendezvous: return on_rendezvous(message);
        case Kind::fragment: return take<Header>(message) && receiver.on_fragment(message);
        case Kind::credit_wanted: receiver.on_credit_wanted(); return true;
        case Kind::clear_to_send:
        case Kind::finished:
        case Kind::credit: {
            const auto reply = take<Reply>(message);
            return reply && sender.on_reply(*reply);
        }
    }
    return false;
}

bool Peer::on_rendezvous(Bytes message) {
    const auto header = take<RendezvousHeader>(message);
    if (!header || (!message.empty() && message.size() != sizeof(Key))) return false;
    on_arrival({envelope_in(*header, header->size), header->send_id, false, message});
    return true;
}

void Peer::abort(std::errc error) noexcept {
    has_failed_ = true;
    endpoint_.abort(error);
}

worker::SendBlock Peer::send_pending() noexcept {
    using worker::SendBlock;
    receiver.send_replies();
    const SendBlock left = sender.send_pending();  // A send to oneself may add a reply.
    return std::max(left, receiver.has_replies() ? SendBlock::until_room : SendBlock::none);
}

void Peer::on_end(Status status) noexcept {
    sender.on_end(status);
    receiver.on_end(status);
}

}  // namespace ferry::tagged
