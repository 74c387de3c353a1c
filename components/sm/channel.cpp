#include "channel.hpp"

#include <cstring>

namespace ferry::sm {
namespace {

// One poll takes at most so many messages, so that a flood cannot starve the other peers.
constexpr unsigned longest_batch = Ring::cell_count / 4;
// About the time that a line takes from one core to another. To look away for longer would delay
// an answer that is ready.
constexpr std::chrono::nanoseconds line_crossing{60};
// More than a reply takes to come, so that a ping-pong never pays for a fence.
constexpr unsigned idle_polls_before_fence = 64;

}  // namespace

SmChannel::SmChannel(Descriptor socket, SharedMemory ours, SharedMemory theirs, PeerMemory peer,
                     bool leads) noexcept
    : our_memory_(std::move(ours)),
      their_memory_(std::move(theirs)),
      doorbell_(std::move(socket), ours_, theirs_),
      express_out_(leads ? ours_.express[0] : theirs_.express[1]),
      express_in_(leads ? ours_.express[1] : theirs_.express[0]),
      notes_(ours_, theirs_, doorbell_, peer) {}

std::byte* SmChannel::reserve(std::size_t size) noexcept {
    reserved_express_ = size <= ExpressSlot::capacity && peer_took_lap_ == sent_lap_;
    return reserved_express_ ? staged_.data() : writer_.reserve(size);
}

bool SmChannel::commit(Tag tag, std::size_t size) noexcept {
    std::uint8_t flags = took_lap_ ? Mark::took_lap : 0;
    if (reserved_express_) {
        sent_lap_ = !sent_lap_;
        if (sent_lap_) flags |= Mark::lap;
        // Back to back, so that the peer's polling cannot take the line between the stores. Word by
        // word, since a wider load would stall on the narrower stores that filled `staged_`.
        for (std::size_t at = 0; at < size; at += 8)
            std::memcpy(&express_out_.bytes[at], &staged_[at], 8);
        express_out_.store({std::uint32_t(size), writer_.cells_written(), tag, flags});
        look_away_until_ = Clock::now() + line_crossing;
    } else {
        writer_.commit(tag, size, flags);
    }
    doorbell_.ring_if_asleep(Inbox::for_message);
    idle_polls_ = 0;
    return false;
}

bool SmChannel::poll(Receiver& receiver) noexcept {
    doorbell_.wake();
    bool moved = !is_looking_away() && has_messages() && receiver.takes_messages();
    if (moved) deliver_batch(receiver);
    moved |= writer_.regained_room();
    moved |= notes_.poll(receiver);
    idle_polls_ = moved ? 0 : idle_polls_ + 1;
    if (idle_polls_ >= idle_polls_before_fence) doorbell_.ring_if_missed();
    if (closing_ || doorbell_.has_hung_up()) [[unlikely]]
        report_end(receiver);
    return moved;
}

void SmChannel::report_end(Receiver& receiver) noexcept {
    if (closing_) {
        // The peer keeps its own mapping, so what was sent is safe. But it must be out of our
        // memory.
        if (!notes_.recall_all()) return;
        ours_.closed.store(true, std::memory_order_release);  // Pairs with the load below.
        receiver.ended({});
    } else if (!notes_.has_work()) {  // A reply that is still in the ring completes an operation.
        const bool clean = theirs_.closed.load(std::memory_order_acquire);
        receiver.ended(clean ? std::error_code() : make_error_code(std::errc::connection_reset));
    }
}

// To poll the express line just after sending on it would fetch it back before the peer has written
// its answer, and the line would then cross twice more.
bool SmChannel::is_looking_away() noexcept {
    if (look_away_until_ == Clock::time_point()) return false;
    if (Clock::now() < look_away_until_) return true;
    look_away_until_ = {};
    return false;
}

void SmChannel::deliver_batch(Receiver& receiver) noexcept {
    const std::uint16_t cells_before = reader_.cells_taken();
    for (unsigned count = 0; count < longest_batch; ++count) {
        // The cell first: an express message that was sent before it is then visible too.
        const Mark cell = reader_.peek();
        if (const Mark express = express_in_.load(); is_next_express(express)) {
            // Copied out, so that the handler's reply can already free the slot.
            alignas(8) const auto bytes = express_in_.bytes;
            took_lap_ = !took_lap_;
            peer_took_lap_ = (express.flags & Mark::took_lap) != 0;
            receiver.deliver(express.tag,
                             {bytes.data(), std::min<std::size_t>(express.size, bytes.size())});
            // Looking again would pull the line away from the peer just as it wants to answer.
            if (!reader_.is_next(cell)) break;
        } else if (reader_.is_next(cell)) {
            peer_took_lap_ = (cell.flags & Mark::took_lap) != 0;
            receiver.deliver(cell.tag, reader_.bytes(cell));
            reader_.take(cell);
            if ((cell.flags & Mark::in_annex) != 0) reader_.publish();
        } else {
            break;
        }
    }
    if (reader_.cells_taken() != cells_before) {
        reader_.publish();
        doorbell_.ring_if_asleep(Inbox::for_room);
    }
}

bool SmChannel::has_messages() const noexcept {
    return reader_.is_next(reader_.peek()) || is_next_express(express_in_.load());
}

bool SmChannel::is_next_express(Mark mark) const noexcept {
    return ((mark.flags & Mark::lap) != 0) != took_lap_ && mark.cells == reader_.cells_taken();
}

Awaits SmChannel::arm(const Receiver& receiver) noexcept {
    if (closing_ || doorbell_.has_hung_up()) return Awaits::nothing;
    // A message that is waiting already keeps this channel in view, so more need no bell.
    doorbell_.sleep(Inbox::for_note | (has_messages() ? 0 : Inbox::for_message) |
                    (writer_.is_starved() || notes_.is_starved() ? Inbox::for_room : 0));
    const bool has_work = (receiver.takes_messages() && has_messages()) ||
                          writer_.has_regained_room() || notes_.has_work();
    return has_work ? Awaits::nothing : Awaits::readable;
}

}  // namespace ferry::sm
