// The receiving half of a session.
#include <algorithm>

#include "framework/session/session.hpp"

namespace ferry::session {
namespace {

// Reads grow to this while they keep coming back full. More would only push the first frames out
// of the cache before their handlers saw them.
constexpr std::size_t most_read = std::size_t{256} * 1024;
// An ack that cannot ride on data is sent for this much, so the sender never has to stop for one.
constexpr std::size_t ack_interval = credit / 4;

bool is_sound(const Frame& frame) noexcept {
    switch (frame.kind) {
        case Frame::Kind::message: return frame.size <= max_message;
        case Frame::Kind::ack: return frame.size == sizeof(Ack);
        case Frame::Kind::goodbye: return frame.size == 0;
    }
    return false;
}

}  // namespace

bool Session::poll(Receiver& receiver) noexcept {
    // A burst that the application follows with a poll of its own would not have been stranded.
    if (std::exchange(burst_, 0) > 1 && strandings_ > 0) --strandings_;
    flush();

    bool moved = !backlog_.empty() && deliver_backlog(receiver);
    if (stream_ && !broken_ && !fault_)
        moved |= is_resumed() ? read_frames(receiver) : read_count();

    say_goodbye();
    if (is_ack_due()) acknowledge();
    flush();
    burst_ = 0;

    const bool goodbye_arrived =
        phase_ == Phase::said_goodbye && window_.acknowledged() >= goodbye_end_;
    if (fault_ || goodbye_arrived || (heard_goodbye_ && broken_)) receiver.ended(fault_);
    return moved;
}

bool Session::read_count() noexcept {
    const iovec rest{reinterpret_cast<std::byte*>(&their_count_) + count_read_,
                     sizeof their_count_ - count_read_};
    const std::size_t size = read({&rest, 1});
    count_read_ += size;
    if (is_resumed() && !window_.resume(their_count_)) {
        fault_ = make_error_code(std::errc::protocol_error);
    }
    return size > 0;
}

bool Session::read_frames(Receiver& receiver) noexcept {
    const iovec room{inbox_.reserve(read_ahead_), read_ahead_};
    const std::size_t size = room.iov_base == nullptr ? 0 : read({&room, 1});
    if (size == 0) return false;
    inbox_.commit(size);
    state_.received += size;
    if (size == read_ahead_) read_ahead_ = std::min(read_ahead_ * 4, most_read);

    while (inbox_.size() >= sizeof(Frame) && !fault_) {
        const auto frame = read_as<Frame>(inbox_.contents());
        const std::size_t span = Frame::span(frame.size);
        if (is_sound(frame) && inbox_.size() < span) break;
        if (!is_sound(frame) || !take(frame, inbox_.contents().first(span), receiver)) {
            if (!fault_) fault_ = make_error_code(std::errc::protocol_error);
            break;
        }
        inbox_.consume(span);
    }
    return true;
}

std::size_t Session::read(std::span<const iovec> pieces) noexcept {
    const Stream::Moved moved = stream_->read(pieces);
    if (moved.error) broken_ = {moved.error, is_resumed()};
    return moved.bytes;
}

// False if the peer has broken the protocol.
bool Session::take(const Frame& frame, Bytes whole, Receiver& receiver) noexcept {
    switch (frame.kind) {
        case Frame::Kind::message: return take_message(whole, receiver);
        case Frame::Kind::ack: {
            const auto ack = read_as<Ack>(whole.subspan(sizeof frame));
            if (ack.handled < peer_handled_ || ack.handled > spent_) return false;
            peer_handled_ = ack.handled;
            return window_.acknowledge(ack.received);
        }
        case Frame::Kind::goodbye: heard_goodbye_ = owes_ack_ = true; return true;
    }
    return false;
}

bool Session::take_message(Bytes whole, Receiver& receiver) noexcept {
    owes_ack_ = true;
    if (backlog_.empty() && receiver.takes_messages()) {
        deliver(whole, receiver);
        return true;
    }
    if (backlog_.size() + whole.size() > credit) return false;
    std::byte* kept = backlog_.reserve(whole.size());
    if (kept == nullptr) {
        fault_ = make_error_code(std::errc::not_enough_memory);
        return false;
    }
    std::copy(whole.begin(), whole.end(), kept);
    backlog_.commit(whole.size());
    return true;
}

bool Session::deliver_backlog(Receiver& receiver) noexcept {
    if (!receiver.takes_messages()) return false;
    while (!backlog_.empty()) {
        const std::size_t span = Frame::span(read_as<Frame>(backlog_.contents()).size);
        deliver(backlog_.contents().first(span), receiver);
        backlog_.consume(span);
    }
    owes_ack_ = true;
    return true;
}

void Session::deliver(Bytes whole, Receiver& receiver) noexcept {
    const auto frame = read_as<Frame>(whole);
    state_.handled += whole.size();  // First, so that the ack on the handler's reply covers it.
    receiver.deliver(frame.tag, whole.subspan(sizeof frame, frame.size));
}

bool Session::is_ack_due() const noexcept {
    return (heard_goodbye_ && owes_ack_) || state_.received - told_.received >= ack_interval ||
           state_.handled - told_.handled >= ack_interval;
}

}  // namespace ferry::session
