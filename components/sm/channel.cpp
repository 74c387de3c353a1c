#include "channel.hpp"

namespace ferry::sm {
namespace {

// One poll takes at most so many messages, so that a flood cannot starve the other peers.
constexpr unsigned longest_batch = Ring::line_count / 4;
// Each look at the line that a sender is filling stalls it for a crossing. So a reader that has
// caught up with a burst stays away for so long, and the burst's last message may wait as long.
constexpr std::chrono::nanoseconds head_start{120};
// Longer messages take longer to write, so for them it grows to a quarter of the burst's age.
constexpr std::chrono::nanoseconds longest_head_start{2000};
// Beyond this, the processor's own prefetching has taken over.
constexpr std::size_t most_fetched = 65 * line;
// A prompt reply comes during the vigil, so a ping-pong never pays for a fence.
constexpr unsigned idle_polls_before_fence = 8;

// Has the first lines cross together, while the handler is still busy with its header.
void fetch(Bytes bytes) noexcept {
    for (std::size_t at = 0; at < std::min<std::size_t>(bytes.size(), most_fetched); at += line)
        __builtin_prefetch(&bytes[at]);
}

}  // namespace

SmChannel::SmChannel(Descriptor socket, SharedMemory ours, SharedMemory theirs,
                     PeerMemory peer) noexcept
    : our_memory_(std::move(ours)),
      their_memory_(std::move(theirs)),
      doorbell_(std::move(socket), ours_, theirs_),
      rma_(ours_, theirs_, doorbell_, peer) {}

bool SmChannel::commit(Tag tag, std::size_t size) noexcept {
    writer_.commit(tag, size, has_sent_ ? SlotHeader::in_burst : 0);
    has_sent_ = true;
    doorbell_.ring_if_asleep(Segment::for_message);
    return false;
}

// The rate of small messages is set by the number of instructions here.
Sent SmChannel::send(Tag tag, Bytes header, Bytes payload) noexcept {
    const std::size_t size = header.size() + payload.size();
    if (size > few_bytes || !has_sent_ || !writer_.has_cleared_space()) [[unlikely]]
        return send_slowly(tag, header, payload);
    std::byte* room = writer_.behind_slot();
    copy_few_bytes(header, room);
    copy_few_bytes(payload, room + header.size());
    writer_.announce(
        {std::uint32_t(size), tag, SlotHeader::in_burst, std::uint16_t(SlotHeader::span(size))});
    doorbell_.ring_if_asleep(Segment::for_message);
    return Sent::yes;
}

[[gnu::flatten]] Sent SmChannel::send_slowly(Tag tag, Bytes header, Bytes payload) noexcept {
    return send_by(*this, tag, header, payload);
}

bool SmChannel::poll(Receiver& receiver) noexcept {
    doorbell_.wake();
    const bool has_posted = rma_.take_has_posted();
    if (has_sent_ || has_posted) await_answer(receiver);
    const bool has_come = !is_looking_away() && has_messages();
    bool moved = has_come && receiver.takes_messages();
    moved ? deliver_batch(receiver) : writer_.prefetch_payload_ring();
    moved |= writer_.regained_room();
    moved |= rma_.poll(receiver);
    idle_polls_ = moved || has_come ? 0 : idle_polls_ + 1;
    if (idle_polls_ >= idle_polls_before_fence) doorbell_.ring_if_missed();
    if (closing_ || doorbell_.has_hung_up()) [[unlikely]]
        report_end(receiver);
    return moved;
}

void SmChannel::await_answer(const Receiver& receiver) noexcept {
    has_sent_ = false;
    idle_polls_ = 0;
    if (!receiver.takes_messages() || is_looking_away() || !rma_.is_quiet()) return;
    writer_.prefetch_payload_ring();
    const std::atomic_ref message(*reader_.next_slot());
    const std::atomic_ref packet(*rma_.next_slot());
    const auto has_come = [&] {  // It orders nothing, and has no branch.
        return (message.load(std::memory_order_relaxed) | packet.load(std::memory_order_relaxed)) !=
               0;
    };
    if (!reply_spin_.spin(has_come)) return;
    idle_polls_ = 1;  // It stands for polls that found nothing.
    rma_.mark_waited();
}

void SmChannel::report_end(Receiver& receiver) noexcept {
    if (closing_) {
        // The peer keeps its own mapping, so what was sent is safe. But it must be out of our
        // memory.
        if (!rma_.revoke_all()) return;
        ours_.departure.store(Departure::closed, std::memory_order_release);
        receiver.ended({});
    } else if (!rma_.has_work()) {  // A reply that is still in the ring completes an operation.
        switch (theirs_.departure.load(std::memory_order_acquire)) {
            case Departure::closed: return receiver.ended({});
            case Departure::abandoned:
                return receiver.ended(make_error_code(std::errc::connection_aborted));
            default: return receiver.ended(doorbell_.error());
        }
    }
}

bool SmChannel::is_looking_away() noexcept {
    if (look_away_until_ == Clock::time_point()) [[likely]]
        return false;
    if (Clock::now() < look_away_until_) return true;
    look_away_until_ = {};
    return false;
}

void SmChannel::give_head_start(bool in_payload_ring) noexcept {
    const Clock::time_point now = Clock::now();
    if (first_caught_up_ == Clock::time_point()) first_caught_up_ = now;
    const Clock::duration share = in_payload_ring ? (now - first_caught_up_) / 4 : head_start;
    look_away_until_ = now + std::clamp(share, head_start, longest_head_start);
}

void SmChannel::deliver_batch(Receiver& receiver) noexcept {
    SlotHeader slot = reader_.peek();
    for (unsigned count = 1;; ++count) {
        const Bytes bytes = reader_.bytes(slot);
        const bool in_payload_ring = (slot.flags & SlotHeader::in_payload_ring) != 0;
        if (in_payload_ring) fetch(bytes);
        receiver.deliver(slot.tag, bytes);
        reader_.take(slot);
        if (in_payload_ring) reader_.publish();
        // What comes alone to a rank that was waiting is likely to be answered at once. A look for
        // more would hold the answer up for a line's crossing, and the next poll is soon enough.
        const bool in_burst = (slot.flags & SlotHeader::in_burst) != 0;
        if (!in_burst) first_caught_up_ = {};
        if ((!in_burst && idle_polls_ > 0) || count == longest_batch) break;
        slot = reader_.peek();
        if (slot) continue;
        if (in_burst) give_head_start(in_payload_ring);
        break;
    }
    if (!has_sent_) writer_.expect_answer();  // Before the handlers would be too soon.
    reader_.publish();
    doorbell_.ring_if_asleep(Segment::for_room);
}

std::optional<Channel::PollWords> SmChannel::poll_words() const noexcept {
    const bool is_settled = idle_polls_ >= idle_polls_before_fence && !has_sent_ && !closing_ &&
                            !doorbell_.has_hung_up() && !writer_.is_starved() && rma_.is_quiet();
    return is_settled ? std::optional(PollWords{reader_.next_slot(), rma_.next_slot()})
                      : std::nullopt;
}

WaitFor SmChannel::arm(const Receiver& receiver) noexcept {
    if (closing_ || doorbell_.has_hung_up()) return WaitFor::nothing;
    // A message that is waiting already keeps this channel in view, so more need no bell.
    doorbell_.sleep(Segment::for_packet | (has_messages() ? 0 : Segment::for_message) |
                    (writer_.is_starved() || rma_.is_starved() ? Segment::for_room : 0));
    const bool has_work = (receiver.takes_messages() && has_messages()) ||
                          writer_.has_regained_room() || rma_.has_work();
    return has_work ? WaitFor::nothing : WaitFor::readable;
}

}  // namespace ferry::sm
