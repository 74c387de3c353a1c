// The sending half of a session, and its links.
#include <algorithm>

#include "framework/session/session.hpp"

namespace ferry::session {
namespace {

// Beyond this, the cost of a write is its bytes and not the call, and waiting only adds delay.
constexpr std::size_t full_batch = std::size_t{64} * 1024;
// After so many batches in a row were left to the progress thread, sends go out one by one.
constexpr unsigned strandings_that_stop_batching = 3;

}  // namespace

void Session::attach(std::unique_ptr<Stream> stream) noexcept {
    detach();
    stream_ = std::move(stream);
    our_count_ = state_.received;
    write();
}

void Session::detach() noexcept {
    stream_.reset();
    broken_.reset();
    count_written_ = count_read_ = 0;
    congested_ = false;
}

std::byte* Session::reserve(std::size_t size) noexcept {
    if (spent_ - peer_handled_ + Frame::span(size) > credit) return nullptr;
    reserved_ = window_.reserve(Frame::span(size));
    return reserved_ == nullptr ? nullptr : reserved_ + sizeof(Frame);
}

// The first message after a poll leaves at once, for latency. Those that follow it share a write.
bool Session::commit(Tag tag, std::size_t size) noexcept {
    seal(reserved_, Frame::Kind::message, tag, size);
    spent_ += Frame::span(size);
    messages_end_ = window_.end();
    if (congested_) return false;
    const bool batching = burst_++ > 0 && strandings_ < strandings_that_stop_batching;
    if (batching && window_.unwritten() < full_batch) return true;
    flush();
    return false;
}

void Session::flush() noexcept {
    if (!has_output()) return;
    if (!congested_) acknowledge();
    write();
}

void Session::batch_was_stranded() noexcept {
    if (burst_ > 1 && strandings_ < strandings_that_stop_batching) ++strandings_;
    burst_ = 0;
}

void Session::close() noexcept {
    if (phase_ == Phase::open) phase_ = Phase::closing;
    say_goodbye();
}

void Session::say_goodbye() noexcept {
    if (phase_ != Phase::closing || !append(Frame::Kind::goodbye, {})) return;
    phase_ = Phase::said_goodbye;
    goodbye_end_ = window_.end();
}

Awaits Session::arm(const Receiver& /*receiver*/) noexcept {
    flush();
    if (broken_) return Awaits::nothing;
    return has_output() ? Awaits::readable_or_writable : Awaits::readable;
}

bool Session::audit() noexcept {
    if (owes_ack_ && !congested_) acknowledge();
    flush();
    const Offset traffic = window_.end() + state_.received;
    const bool used = std::exchange(audited_traffic_, traffic) != traffic;
    if (!used) {
        window_.trim();
        inbox_.trim();
        backlog_.trim();
        read_ahead_ = least_read;
    }
    const Stream::Health health = stream_ ? stream_->health() : Stream::Health::idle;
    if (health == Stream::Health::stalled) broken_ = {make_error_code(std::errc::timed_out), false};
    return used || health != Stream::Health::idle;
}

// Finishes a frame whose body is in place. The padding must not leak what the buffer held before.
void Session::seal(std::byte* frame, Frame::Kind kind, Tag tag, std::size_t size) noexcept {
    const Frame header{static_cast<std::uint32_t>(size), kind, tag, 0};
    std::memcpy(frame, &header, sizeof header);
    std::fill(frame + sizeof header + size, frame + Frame::span(size), std::byte{});
    window_.commit(Frame::span(size));
}

bool Session::append(Frame::Kind kind, Bytes body) noexcept {
    std::byte* frame = window_.reserve(Frame::span(body.size()));
    if (frame == nullptr) return false;
    std::copy(body.begin(), body.end(), frame + sizeof(Frame));
    seal(frame, kind, 0, body.size());
    return true;
}

void Session::acknowledge() noexcept {
    if (told_.received == state_.received && told_.handled == state_.handled) return;
    if (!append(Frame::Kind::ack, bytes_of(state_))) return;
    told_ = state_;
    owes_ack_ = false;
}

bool Session::has_output() const noexcept {
    if (!stream_) return false;
    return count_written_ < sizeof our_count_ || (is_resumed() && window_.unwritten() > 0);
}

// An error is left for reading to find, so that all that the peer sent before it is taken first.
void Session::write() noexcept {
    while (has_output()) {
        std::array<iovec, 16> room;  // NOLINT(*-member-init): only what is filled in is used.
        const bool counting = count_written_ < sizeof our_count_;
        room[0] = {reinterpret_cast<std::byte*>(&our_count_) + count_written_,
                   sizeof our_count_ - count_written_};
        const auto pieces = counting ? std::span(room).first(1) : window_.gather(room);
        std::size_t offered = 0;
        for (const iovec& piece : pieces) offered += piece.iov_len;

        const std::size_t taken = stream_->write(pieces).bytes;
        if (counting) {
            count_written_ += taken;
        } else {
            window_.wrote(taken);
        }
        congested_ = taken < offered;
        if (congested_) return;
    }
}

}  // namespace ferry::session
