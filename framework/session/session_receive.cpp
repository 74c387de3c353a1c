// The receiving half of a session.
#include <algorithm>

#include "framework/session/session.hpp"

namespace ferry::session {
namespace {

// Reads grow to this size while they keep filling the buffer. Larger ones would evict the first
// frames from the cache before their handlers saw them.
constexpr std::size_t max_read = std::size_t{256} * 1024;
// From this size, a second read costs less than the copy that it spares.
constexpr std::size_t large_payload = std::size_t{16} * 1024;

bool is_well_formed(const Frame& frame) noexcept {
    switch (frame.kind) {
        case Frame::Kind::message: return frame.size <= max_message;
        case Frame::Kind::ack: return frame.size == sizeof(Ack);
        case Frame::Kind::goodbye: return frame.size == 0;
        case Frame::Kind::suspend:
        case Frame::Kind::suspend_reply: return frame.size == sizeof(Suspend);
        case Frame::Kind::packet:
            return frame.tag % 8 == 0 && frame.tag <= RmaTransport::longest_packet &&
                   frame.tag <= frame.size && frame.size - frame.tag <= largest_chunk;
    }
    return false;
}

}  // namespace

bool Session::poll(Receiver& receiver) noexcept {
    write_budget_ = incoming_ ? write_budget_while_receiving : usual_write_budget;
    // Nobody waits for this ack, so it was delayed in case it could be piggybacked on a send.
    if (!incoming_ && next_ack_.received - last_ack_.received >= ack_interval()) acknowledge();
    write_batch();

    bool moved = !undelivered_.empty() && deliver_held_messages(receiver);
    if (stream_ && !broken_ && !fault_)
        moved |= is_resumed() ? read_frames(receiver) : read_preamble();

    say_goodbye();
    if (!incoming_ && is_ack_due()) acknowledge();
    write_batch();
    moved |= std::exchange(wrote_in_bulk_, false);

    if (suspend_reply_end_ != 0 && window_.acknowledged() >= suspend_reply_end_ && !heard_goodbye_)
        broken_ = LinkBreak{{}, true};
    const bool goodbye_arrived =
        phase_ == Phase::said_goodbye && window_.acknowledged() >= goodbye_end_;
    if (fault_ || goodbye_arrived || (heard_goodbye_ && broken_)) receiver.ended(fault_);
    return moved;
}

bool Session::read_preamble() noexcept {
    const iovec rest{reinterpret_cast<std::byte*>(&peer_preamble_) + preamble_read_,
                     sizeof peer_preamble_ - preamble_read_};
    const std::size_t size = read({&rest, 1});
    preamble_read_ += size;
    if (is_resumed()) {
        credit_ = std::clamp<std::size_t>(peer_preamble_.credit, min_credit, our_preamble_.credit);
        if (!window_.resume(peer_preamble_.received))
            fail(make_error_code(std::errc::protocol_error));
    }
    return size > 0;
}

bool Session::read_frames(Receiver& receiver) noexcept {
    // The rest of a payload is read straight to its destination, and what follows into the buffer.
    std::byte* destination =
        incoming_ ? receiver.rx_buffer_for(incoming_->bytes(), incoming_->size, 0) : nullptr;
    const std::size_t direct = destination == nullptr ? 0 : incoming_->size - incoming_->done;
    const std::array<iovec, 2> room{
        {{direct == 0 ? nullptr : destination + incoming_->done, direct},
         {rx_buffer_.reserve(read_ahead_), read_ahead_}}};
    if (room[1].iov_base == nullptr) {
        fail(make_error_code(std::errc::not_enough_memory));
        return false;
    }
    const std::size_t size = read(std::span(room).subspan(direct == 0 ? 1 : 0));
    if (size == 0) return false;

    next_ack_.received += size;
    const std::size_t placed = std::min(size, direct);
    if (placed > 0) incoming_->done += placed;
    rx_buffer_.commit(size - placed);
    if (size - placed == read_ahead_) read_ahead_ = std::min(read_ahead_ * 4, max_read);
    parse_frames(receiver);
    return true;
}

void Session::parse_frames(Receiver& receiver) noexcept {
    while (!fault_ && copy_payload(receiver) && rx_buffer_.size() >= sizeof(Frame)) {
        const auto frame = read_as<Frame>(rx_buffer_.contents());
        const bool is_packet = frame.kind == Frame::Kind::packet;
        const std::size_t span = Frame::span(is_packet ? frame.tag : frame.size);
        if (is_well_formed(frame) && rx_buffer_.size() < span) return;
        if (!is_well_formed(frame) ||
            !handle_frame(frame, rx_buffer_.contents().first(span), receiver)) {
            if (!fault_) fault_ = make_error_code(std::errc::protocol_error);
            return;
        }
        rx_buffer_.consume(span);
    }
}

// Copies the part of a payload that was read ahead to its destination. False while more is to come.
bool Session::copy_payload(Receiver& receiver) noexcept {
    if (!incoming_) return true;
    const std::size_t size = std::min(incoming_->size - incoming_->done, rx_buffer_.size());
    if (std::byte* destination =
            size == 0 ? nullptr : receiver.rx_buffer_for(incoming_->bytes(), incoming_->size, 0)) {
        std::memcpy(destination + incoming_->done, rx_buffer_.contents().data(), size);
    }
    rx_buffer_.consume(size);
    incoming_->done += size;
    const std::size_t padding = Frame::span(incoming_->size) - sizeof(Frame) - incoming_->size;
    if (incoming_->done < incoming_->size || rx_buffer_.size() < padding) return false;
    rx_buffer_.consume(padding);
    rx_buffer_.align();  // Bytes that bypassed the buffer have left it misaligned.
    owes_ack_ = true;
    is_corked_ = !rx_buffer_.empty();
    receiver.rx_done(incoming_->bytes(), true);
    is_corked_ = false;
    incoming_.reset();
    return true;
}

std::size_t Session::read(std::span<const iovec> pieces) noexcept {
    const Stream::Moved moved = stream_->read(pieces);
    if (moved.error) [[unlikely]]
        is_local(moved.error) ? fail(moved.error) : void(broken_ = {moved.error, is_resumed()});
    return moved.bytes;
}

// False if the peer has broken the protocol.
bool Session::handle_frame(const Frame& frame, Bytes whole, Receiver& receiver) noexcept {
    switch (frame.kind) {
        case Frame::Kind::message: return handle_message(whole, receiver);
        case Frame::Kind::ack: {
            const auto ack = read_as<Ack>(whole.subspan(sizeof frame));
            if (ack.handled < peer_handled_ || ack.handled > credit_used_) return false;
            peer_handled_ = ack.handled;
            return window_.acknowledge(ack.received);
        }
        case Frame::Kind::goodbye: heard_goodbye_ = owes_ack_ = true; return true;
        case Frame::Kind::suspend:
        case Frame::Kind::suspend_reply:
            handle_suspend(frame.kind, read_as<Suspend>(whole.subspan(sizeof frame)));
            return true;
        case Frame::Kind::packet:
            incoming_ = IncomingPayload{{}, frame.tag, frame.size - frame.tag, 0};
            std::copy(whole.begin() + sizeof frame, whole.end(), incoming_->packet.begin());
            // Whatever is read ahead of the next large payload has to be copied.
            if (incoming_->size >= large_payload) read_ahead_ = min_read;
            return true;
    }
    return false;
}

// An end that has said goodbye will soon close the stream anyway.
void Session::handle_suspend(Frame::Kind kind, Suspend body) noexcept {
    if (body.generation != generation_) return;
    if (kind == Frame::Kind::suspend_reply) return acknowledge();
    if (phase_ == Phase::said_goodbye) return;
    append_suspend(Frame::Kind::suspend_reply);
    packets_end_ = suspend_reply_end_ = window_.end();  // If it is lost, so is the ack before it.
}

bool Session::handle_message(Bytes whole, Receiver& receiver) noexcept {
    owes_ack_ = true;
    if (undelivered_.empty() && receiver.takes_messages()) {
        deliver(whole, receiver);
        return true;
    }
    if (undelivered_.size() + whole.size() > credit_) return false;
    std::byte* copied = undelivered_.reserve(whole.size());
    if (copied == nullptr) {
        fault_ = make_error_code(std::errc::not_enough_memory);
        return false;
    }
    std::copy(whole.begin(), whole.end(), copied);
    undelivered_.commit(whole.size());
    return true;
}

bool Session::deliver_held_messages(Receiver& receiver) noexcept {
    if (!receiver.takes_messages()) return false;
    while (!undelivered_.empty()) {
        const std::size_t span = Frame::span(read_as<Frame>(undelivered_.contents()).size);
        deliver(undelivered_.contents().first(span), receiver);
        undelivered_.consume(span);
    }
    owes_ack_ = true;
    return true;
}

void Session::deliver(Bytes whole, Receiver& receiver) noexcept {
    const auto frame = read_as<Frame>(whole);
    next_ack_.handled += whole.size();  // First, so that the ack on the handler's reply covers it.
    receiver.deliver(frame.tag, whole.subspan(sizeof frame, frame.size));
}

bool Session::is_ack_due() const noexcept {
    return (heard_goodbye_ && owes_ack_) || next_ack_.handled - last_ack_.handled >= ack_interval();
}

}  // namespace ferry::session
