#include "channel.hpp"

namespace ferry::sm {
namespace {

// One poll delivers at most this many messages, so that a flood cannot starve the other peers.
constexpr unsigned longest_batch = Ring::line_count / 4;
// Each read of the cache line that a sender is filling stalls it for a line transfer. So a reader
// that has caught up with a burst pauses this long, which may delay the burst's last message.
constexpr std::chrono::nanoseconds shortest_pause{120};
// Longer messages take longer to write, so their pause grows to a quarter of the burst's age.
constexpr std::chrono::nanoseconds longest_pause{2000};
// Beyond this many bytes, the hardware prefetcher has taken over.
constexpr std::size_t most_prefetched = 65 * line;
// A prompt reply comes during the reply spin, so a ping-pong never pays for a fence.
constexpr unsigned idle_polls_before_fence = 8;

// Loads the first cache lines in parallel, while the handler is still busy with the header.
void prefetch_for_read(Bytes bytes) noexcept {
    for (std::size_t at = 0; at < std::min<std::size_t>(bytes.size(), most_prefetched); at += line)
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
        return send_general(tag, header, payload);
    std::byte* room = writer_.inline_data();
    copy_few_bytes(header, room);
    copy_few_bytes(payload, room + header.size());
    writer_.publish_slot(
        {std::uint32_t(size), tag, SlotHeader::in_burst, std::uint16_t(SlotHeader::span(size))});
    doorbell_.ring_if_asleep(Segment::for_message);
    return Sent::yes;
}

[[gnu::flatten]] Sent SmChannel::send_general(Tag tag, Bytes header, Bytes payload) noexcept {
    return send_by(*this, tag, header, payload);
}

bool SmChannel::poll(Receiver& receiver) noexcept {
    doorbell_.wake();
    const bool has_posted = rma_.take_has_posted();
    if (has_sent_ || has_posted) spin_for_reply(receiver);
    const bool has_arrived = !is_paused() && has_messages();
    bool moved = has_arrived && receiver.takes_messages();
    moved ? deliver_batch(receiver) : writer_.prefetch_payload_ring();
    moved |= writer_.regained_room();
    moved |= rma_.poll(receiver);
    idle_polls_ = moved || has_arrived ? 0 : idle_polls_ + 1;
    if (idle_polls_ >= idle_polls_before_fence) doorbell_.ring_if_missed();
    if (closing_ || doorbell_.has_hung_up()) [[unlikely]]
        report_end(receiver);
    return moved;
}

void SmChannel::spin_for_reply(const Receiver& receiver) noexcept {
    has_sent_ = false;
    idle_polls_ = 0;
    if (!receiver.takes_messages() || is_paused() || !rma_.is_quiet()) return;
    writer_.prefetch_payload_ring();
    const std::atomic_ref message(*reader_.next_slot());
    const std::atomic_ref packet(*rma_.next_slot());
    const auto has_arrived = [&] {  // Relaxed, and with no branch between the loads.
        return (message.load(std::memory_order_relaxed) | packet.load(std::memory_order_relaxed)) !=
               0;
    };
    if (!reply_spin_.spin(has_arrived)) return;
    idle_polls_ = 1;  // The spin counts as a poll that found nothing.
    rma_.mark_waited();
}

void SmChannel::report_end(Receiver& receiver) noexcept {
    if (closing_) {
        // The peer keeps its own mapping, so what was sent is safe. But its CMA copies to and from
        // this process's memory must have ended.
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

bool SmChannel::is_paused() noexcept {
    if (paused_until_ == Clock::time_point()) [[likely]]
        return false;
    if (Clock::now() < paused_until_) return true;
    paused_until_ = {};
    return false;
}

void SmChannel::pause_reading(bool in_payload_ring) noexcept {
    const Clock::time_point now = Clock::now();
    if (first_caught_up_ == Clock::time_point()) first_caught_up_ = now;
    const Clock::duration share = in_payload_ring ? (now - first_caught_up_) / 4 : shortest_pause;
    paused_until_ = now + std::clamp(share, shortest_pause, longest_pause);
}

void SmChannel::deliver_batch(Receiver& receiver) noexcept {
    SlotHeader slot = reader_.peek();
    for (unsigned count = 1;; ++count) {
        const Bytes bytes = reader_.bytes(slot);
        const bool in_payload_ring = (slot.flags & SlotHeader::in_payload_ring) != 0;
        if (in_payload_ring) prefetch_for_read(bytes);
        receiver.deliver(slot.tag, bytes);
        reader_.take(slot);
        if (in_payload_ring) reader_.publish();
        // A lone message to a rank that was waiting is likely to be answered at once. Checking for
        // more would delay the reply by a cache miss, and the next poll is soon enough.
        const bool in_burst = (slot.flags & SlotHeader::in_burst) != 0;
        if (!in_burst) first_caught_up_ = {};
        if ((!in_burst && idle_polls_ > 0) || count == longest_batch) break;
        slot = reader_.peek();
        if (slot) continue;
        if (in_burst) pause_reading(in_payload_ring);
        break;
    }
    if (!has_sent_) writer_.prefetch_for_reply();  // Any earlier, and the peer would take it back.
    reader_.publish();
    doorbell_.ring_if_asleep(Segment::for_room);
}

bool SmChannel::is_idle() const noexcept {
    return idle_polls_ >= idle_polls_before_fence && !has_sent_ && !closing_ &&
           !doorbell_.has_hung_up() && !writer_.is_starved() && rma_.is_quiet() && !has_messages();
}

WaitFor SmChannel::arm(const Receiver& receiver) noexcept {
    if (closing_ || doorbell_.has_hung_up()) return WaitFor::nothing;
    // A message that is already waiting keeps this channel polled, so more need no wake-up.
    doorbell_.sleep(Segment::for_packet | (has_messages() ? 0 : Segment::for_message) |
                    (writer_.is_starved() || rma_.is_starved() ? Segment::for_room : 0));
    const bool has_work = (receiver.takes_messages() && has_messages()) ||
                          writer_.has_regained_room() || rma_.has_work();
    return has_work ? WaitFor::nothing : WaitFor::readable;
}

}  // namespace ferry::sm
