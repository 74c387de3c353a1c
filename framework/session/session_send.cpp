// The sending half of a session, and the attaching and detaching of its streams.
#include <algorithm>

#include "framework/session/session.hpp"

namespace ferry::session {
namespace {

// A smaller payload is cheaper to copy than to keep track of, and can share a write.
constexpr std::size_t min_referenced = std::size_t{16} * 1024;
// Fewer bytes are not worth the system calls of an ack that cannot be piggybacked.
constexpr std::size_t min_early_ack = std::size_t{16} * 1024;
// A peer that is stopped cannot answer a suspend, and other peers are waiting for the stream's
// place.
constexpr unsigned seconds_to_suspend = 2;
// A peer's progress thread acknowledges within about a second.
constexpr unsigned seconds_that_mean_stall = 3;

}  // namespace

void Session::attach_stream(std::unique_ptr<Stream> stream, Generation generation) noexcept {
    detach_stream();
    stream_ = std::move(stream);
    generation_ = generation;
    is_suspended_ = congested_ = false;
    wants_batches_ = stream_->wants_batches();
    zero_copy_threshold_ = allows_zero_copy_ ? stream_->zero_copy_threshold() : SIZE_MAX;
    our_preamble_.received = next_ack_.received;
    write();
}

void Session::detach_stream() noexcept {
    // A socket that is merely closed goes on sending.
    if (stream_ && window_.has_zero_copy_in_flight(nullptr)) stream_->disconnect();
    stream_.reset();
    broken_.reset();
    stall_.reset();
    preamble_written_ = preamble_read_ = 0;
    suspend_reply_end_ = seconds_suspending_ = seconds_without_ack_ = 0;
    congested_ = is_suspended_;  // So a send counts as batched, and the owner soon polls.
}

void Session::suspend() noexcept {
    append_suspend(Frame::Kind::suspend);
    write_batch();
}

void Session::append_suspend(Frame::Kind kind) noexcept {
    acknowledge();
    append(kind, bytes_of(Suspend{generation_}));
    handled_at_suspend_ = last_ack_.handled;
    is_suspended_ = true;
}

std::byte* Session::reserve(std::size_t size) noexcept {
    if (credit_used_ - peer_handled_ + Frame::span(size) > credit_) return nullptr;
    // The ack goes first, so that the peer frees its references before this message's
    // handler releases their region, which would force a copy.
    if (owes_ack_) acknowledge();
    reserved_ = reserve_in_window(Frame::span(size));
    return reserved_ == nullptr ? nullptr : reserved_ + sizeof(Frame);
}

std::byte* Session::reserve_in_window(std::size_t size) noexcept {
    std::byte* room = window_.reserve(size);
    if (room == nullptr) [[unlikely]]
        fail(make_error_code(std::errc::not_enough_memory));
    return room;
}

bool Session::commit(Tag tag, std::size_t size) noexcept {
    finish_frame(reserved_, Frame::Kind::message, tag, size);
    credit_used_ += Frame::span(size);
    messages_end_ = window_.end();
    return batch_or_write();
}

Sent Session::send(Tag tag, Bytes header, Bytes payload) noexcept {
    return send_by(*this, tag, header, payload);
}

// A stream is a pipeline as it is, so this only cuts what is too long for one message. That spares
// a rendezvous its round trip, and costs two copies. RDMA makes none, but takes longer than they do
// to register a buffer.
unsigned Session::pipeline_depth(std::size_t size) noexcept {
    constexpr std::size_t fragment = std::size_t{64} * 1024;
    const std::size_t depth = (size + fragment - 1) / fragment;
    const bool has_room =
        credit_used_ - peer_handled_ + size + depth * Frame::span(fragment_header_room) <= credit_;
    if (depth == 1 || !has_room || (rdma() != nullptr && rdma()->caches_registrations())) return 1;
    fragments_held_ = unsigned(depth) - 1;
    return unsigned(depth);
}

std::size_t Session::chunk(Direction /*direction*/, std::size_t remaining) const noexcept {
    return std::min(remaining, largest_chunk);
}

// RMA packets enter the window only as the stream drains it, so messages and acks can interleave.
Sent Session::post(Bytes packet, Bytes payload, RegionId region_id, Hint hint) noexcept {
    if (window_.unwritten() > usual_write_budget) return Sent::no_room;
    if (owes_ack_) acknowledge();  // First, as for a message.
    const std::size_t size = packet.size() + payload.size();
    const std::size_t referenced_size =
        payload.size() < min_referenced ? 0 : payload.size() / 8 * 8;
    std::byte* frame = reserve_in_window(Frame::span(size) - referenced_size);
    if (frame == nullptr) return Sent::no_room;
    const std::size_t before_reference = sizeof(Frame) + packet.size();
    if (referenced_size > 0 &&
        !window_.append_by_reference(before_reference, payload.first(referenced_size), region_id,
                                     hint == Hint::zero_copy && zero_copy_threshold_ != SIZE_MAX)) {
        fail(make_error_code(std::errc::not_enough_memory));
        return Sent::no_room;
    }

    const Frame header{static_cast<std::uint32_t>(size), Frame::Kind::packet, Tag(packet.size()),
                       0};
    std::memcpy(frame, &header, sizeof header);
    std::copy(packet.begin(), packet.end(), frame + sizeof header);
    std::byte* padding = std::copy(payload.begin() + std::ptrdiff_t(referenced_size), payload.end(),
                                   frame + before_reference);
    std::fill(padding, frame + Frame::span(size) - referenced_size, std::byte{});
    window_.commit(Frame::span(size) - referenced_size);
    packets_end_ = window_.end();
    return batch_or_write() ? Sent::batched : Sent::yes;
}

bool Session::stop_using(RegionId region_id, Bytes /*memory*/) noexcept {
    // The kernel cannot give single pages back, so the copies are sent on a new stream.
    if (is_resumed() && window_.has_zero_copy_in_flight(region_id)) stream_->disconnect();
    if (window_.stop_using(region_id)) return true;
    fault_ = make_error_code(std::errc::not_enough_memory);
    return true;
}

// True if bytes are left for write_batch().
bool Session::batch_or_write() noexcept {
    if (fragments_held_ > 0) [[unlikely]] {
        --fragments_held_;
        return true;
    }
    if (congested_ || is_corked_ || (wants_batches_ && batching_.holds_back(window_.unwritten())))
        return true;
    write_pending();
    return congested_;
}

void Session::write_pending() noexcept {
    if (!has_output()) return;
    if (!congested_) acknowledge();
    write();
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

WaitFor Session::arm(const Receiver& /*receiver*/) noexcept {
    write_batch();
    if (broken_ || fault_ || wrote_in_bulk_) return WaitFor::nothing;
    return stream_ ? stream_->arm(has_output()) : WaitFor::readable;
}

bool Session::housekeeping(OnStall on_stall) noexcept {
    if (owes_ack_ && !congested_) acknowledge();
    write_batch();
    const bool used = std::exchange(traffic_at_housekeeping_, traffic()) != traffic();
    if (!used) {
        window_.trim();
        rx_buffer_.trim();
        undelivered_.trim();
        read_ahead_ = min_read;
    }
    if (is_suspended_ && stream_) {
        if (++seconds_suspending_ > seconds_to_suspend)
            broken_ = LinkBreak{make_error_code(std::errc::timed_out), is_resumed()};
        return true;
    }
    const Stream::Health health = this->health();
    stall_.reset();
    if (health == Stream::Health::stalled) {
        (on_stall == OnStall::keeps && !heard_goodbye_ ? stall_ : broken_) =
            LinkBreak{make_error_code(std::errc::timed_out),
                      is_resumed() && window_.acknowledged() > peer_preamble_.received};
    }
    return used || health != Stream::Health::idle;
}

Stream::Health Session::health() noexcept {
    using enum Stream::Health;
    const Stream::Health reported = stream_ ? stream_->health() : idle;
    if (reported != unknown) return reported;
    const Offset before = std::exchange(acknowledged_at_housekeeping_, window_.acknowledged());
    const bool is_waiting = has_unacknowledged() && before == window_.acknowledged();
    seconds_without_ack_ = is_waiting ? seconds_without_ack_ + 1 : 0;
    if (seconds_without_ack_ >= seconds_that_mean_stall) return stalled;
    return has_unacknowledged() ? delivering : idle;
}

void Session::release_buffers() noexcept {
    if (next_ack_.received - last_ack_.received >= min_early_ack && !incoming_) acknowledge();
    // An ack is never acknowledged at once, so a few bytes usually stay in the window.
    if (window_.end() - window_.acknowledged() < min_early_ack) window_.trim();
    if (rx_buffer_.empty()) rx_buffer_.trim();
    if (undelivered_.empty()) undelivered_.trim();
}

// Finishes a frame whose body is in place. The padding must not leak what the buffer held before.
void Session::finish_frame(std::byte* frame, Frame::Kind kind, Tag tag, std::size_t size) noexcept {
    const Frame header{static_cast<std::uint32_t>(size), kind, tag, 0};
    std::memcpy(frame, &header, sizeof header);
    std::fill(frame + sizeof header + size, frame + Frame::span(size), std::byte{});
    window_.commit(Frame::span(size));
}

bool Session::append(Frame::Kind kind, Bytes body, Tag tag) noexcept {
    std::byte* frame = reserve_in_window(Frame::span(body.size()));
    if (frame == nullptr) return false;
    std::copy(body.begin(), body.end(), frame + sizeof(Frame));
    finish_frame(frame, kind, tag, body.size());
    return true;
}

void Session::acknowledge() noexcept {
    if (last_ack_.received == next_ack_.received && last_ack_.handled == next_ack_.handled) return;
    if (!append(Frame::Kind::ack, bytes_of(next_ack_))) return;
    last_ack_ = next_ack_;
    owes_ack_ = false;
}

bool Session::has_output() const noexcept {
    if (!stream_ || fault_) return false;
    return preamble_written_ < sizeof our_preamble_ || (is_resumed() && window_.unwritten() > 0);
}

// A write error is left for the read side to find, so that all that the peer sent before the break
// is received first.
void Session::write() noexcept {
    while (has_output()) {
        std::array<iovec, 16> room;  // Not zeroed: only what is filled in is used.
        const bool sends_preamble = preamble_written_ < sizeof our_preamble_;
        room[0] = {reinterpret_cast<std::byte*>(&our_preamble_) + preamble_written_,
                   sizeof our_preamble_ - preamble_written_};
        const auto [pieces, is_zero_copy] = sends_preamble
                                                ? ReplayWindow::Gathered{std::span(room).first(1)}
                                                : window_.gather(room, write_budget_);
        if (pieces.empty()) {  // The rest is for the next poll, which has nothing to wait for.
            congested_ = wrote_in_bulk_ = true;
            return;
        }
        std::size_t offered = 0;
        for (const iovec& piece : pieces) offered += piece.iov_len;

        const bool has_more = !sends_preamble && offered < window_.unwritten();
        const auto [taken, error] = stream_->write_hinted(pieces, {has_more, is_zero_copy});
        if (error && is_local(error)) [[unlikely]]
            return fail(error);
        if (sends_preamble) {
            preamble_written_ += taken;
        } else {
            window_.wrote(taken);
            write_budget_ -= taken;
        }
        wrote_in_bulk_ |= congested_ && taken > 0;
        congested_ = taken < offered;
        if (congested_) return;
    }
}

}  // namespace ferry::session
