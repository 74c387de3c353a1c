#include "channel.hpp"

#include "channel_poller.hpp"

namespace ferry::sm {
namespace {

// One poll delivers at most this many messages, so that a flood cannot starve the other peers.
constexpr unsigned longest_batch = Geometry::max_ring_lines / 4;
// Each read of the cache line that a sender is filling stalls it for a line transfer. So a reader
// that has caught up with a burst pauses this long, which may delay the burst's last message.
constexpr std::chrono::nanoseconds shortest_pause{120};
// A shorter burst is probably an exchange that is about to end, and not a stream.
constexpr unsigned min_paused_burst = 8;
// Longer messages take longer to write, so their pause grows to a quarter of the burst's age.
constexpr std::chrono::nanoseconds longest_pause{2000};
// Each fragment's copy takes time to reach full speed, so more or shorter ones lose what they gain.
constexpr std::size_t least_fragment = std::size_t{6} * 1024;
constexpr std::size_t max_pipeline_depth = 3;
// Beyond this many bytes, the hardware prefetcher has taken over.
constexpr std::size_t max_prefetched = 65 * line;

// Loads the first cache lines in parallel, while the handler is still busy with the header.
void prefetch_for_read(Bytes bytes) noexcept {
    for (std::size_t at = 0; at < std::min<std::size_t>(bytes.size(), max_prefetched); at += line)
        __builtin_prefetch(&bytes[at]);
}

}  // namespace

SmChannel::SmChannel(ChannelPoller& poller, Descriptor socket, Inbox ours, Inbox theirs,
                     PeerMemory peer) noexcept
    : poller_(poller),
      ours_(std::move(ours)),
      theirs_(std::move(theirs)),
      doorbell_(std::move(socket), ours_, theirs_),
      rma_(ours_, theirs_, doorbell_, peer) {}

// Whichever end leaves second frees the blocks that the first could not.
SmChannel::~SmChannel() {
    ours_.mark_abandoned();
    const bool peer_is_gone = doorbell_.error() == std::errc::connection_reset;
    reader_.discard(peer_is_gone);
    rma_.reader().discard(peer_is_gone);
    if (peer_is_gone || theirs_.state().close_status.load() == CloseStatus::abandoned) {
        writer_.free_blocks();
        rma_.writer().free_blocks();
    }
    if (waker_ == nullptr) return;  // This may be the progress thread.
    poller_.remove(*this);
    poller_.on_block_freed(ours_);
}

void SmChannel::attach(Waker& waker) noexcept {
    waker_ = &waker;
    if (!poller_.add(*this)) doorbell_.fail(ENOMEM);
}

bool SmChannel::commit(Tag tag, std::size_t size) noexcept {
    writer_.commit(tag, size, has_sent_ ? SlotHeader::in_burst : 0);
    after_send();
    return false;
}

void SmChannel::after_send() noexcept {
    if (!std::exchange(has_sent_, true)) poller_.count_active();
    doorbell_.notify_if_wanted(for_message);
}

// The rate of small messages is set by the number of instructions here.
[[gnu::flatten]] Sent SmChannel::send(Tag tag, Bytes header, Bytes payload) noexcept {
    if (header.size() + payload.size() > few_bytes || !writer_.has_cleared_space()) [[unlikely]]
        return send_general(tag, header, payload);
    if (!has_sent_) return send_inline_outside_burst(tag, header, payload);
    writer_.write_inline(tag, header, payload, SlotHeader::in_burst);
    doorbell_.notify_if_wanted(for_message);
    return Sent::yes;
}

[[gnu::flatten]] Sent SmChannel::send_inline_outside_burst(Tag tag, Bytes header,
                                                           Bytes payload) noexcept {
    writer_.write_inline(tag, header, payload, 0);
    after_send();
    return Sent::yes;
}

[[gnu::flatten]] Sent SmChannel::send_general(Tag tag, Bytes header, Bytes payload) noexcept {
    return send_by(*this, tag, header, payload);
}

// The messages of a burst overlap as they are.
unsigned SmChannel::pipeline_depth(std::size_t size) noexcept {
    const auto depth = unsigned(std::min(size / least_fragment, max_pipeline_depth));
    return depth > 1 && !has_sent_ && writer_.has_room_for(depth, size / depth + 2 * line) ? depth
                                                                                           : 1;
}

// Where its spin falls within a cache line changes the latency by a tenth, so that is held fixed.
[[gnu::aligned(64)]] bool SmChannel::poll(Receiver& receiver) noexcept {
    const bool has_posted = rma_.test_and_clear_posted();
    if (has_sent_ || has_posted) spin_for_reply(receiver);
    const bool has_arrived = !is_backing_off() && has_messages();
    bool moved = has_arrived && receiver.takes_messages();
    moved ? deliver_batch(receiver) : writer_.prefetch_payload_ring();
    // A message may let the application start a transfer of its own, which should not have to wait
    // until this rank has served the peer's. But packets wait for one poll at most.
    skips_rma_ring_ = moved && !skips_rma_ring_;
    moved |= writer_.regained_room();
    if (!skips_rma_ring_ && rma_.poll(receiver)) {
        moved = true;
        doorbell_.withdraw_request();
        if (rma_.reader().test_and_clear_freed_block()) poller_.on_block_freed(ours_);
    }
    has_waited_ = !moved && !has_arrived;
    if (has_waited_ && rma_.awaits_peer()) rma_.wake_peer_if_overdue();
    if (closing_ || doorbell_.has_hung_up()) [[unlikely]]
        report_end(receiver);
    return moved;
}

void SmChannel::spin_for_reply(const Receiver& receiver) noexcept {
    doorbell_.withdraw_request();
    has_sent_ = false;
    has_waited_ = false;
    if (!receiver.takes_messages() || is_backing_off() || !rma_.is_quiet() ||
        poller_.has_many_active())
        return;
    writer_.prefetch_payload_ring();
    const std::atomic_ref message(*reader_.next_slot());
    const std::atomic_ref packet(*rma_.next_slot());
    const auto has_arrived = [&] {  // Relaxed, and with no branch between the loads.
        return (message.load(std::memory_order_relaxed) | packet.load(std::memory_order_relaxed)) !=
               0;
    };
    if (!reply_spin_.spin(has_arrived)) return;
    has_waited_ = true;
    rma_.mark_waited();
}

void SmChannel::report_end(Receiver& receiver) noexcept {
    if (closing_) {
        // The peer keeps its own mapping, so what was sent is safe. But its CMA copies to and from
        // this process's memory must have ended.
        if (!rma_.stop_using_all_memory()) return;
        ours_.state().close_status.store(CloseStatus::closed, std::memory_order_release);
        receiver.ended({});
    } else if (!rma_.has_work()) {  // A reply that is still in the ring completes an operation.
        switch (theirs_.state().close_status.load(std::memory_order_acquire)) {
            case CloseStatus::closed: return receiver.ended({});
            case CloseStatus::abandoned:
                return receiver.ended(make_error_code(std::errc::connection_aborted));
            default: return receiver.ended(doorbell_.error());
        }
    }
}

bool SmChannel::is_backing_off() noexcept {
    if (backoff_ends_ == Clock::time_point()) [[likely]]
        return false;
    if (Clock::now() < backoff_ends_) return true;
    backoff_ends_ = {};
    return false;
}

void SmChannel::back_off_reader(bool in_payload_ring) noexcept {
    const Clock::time_point now = Clock::now();
    if (first_caught_up_ == Clock::time_point()) first_caught_up_ = now;
    const Clock::duration share = in_payload_ring ? (now - first_caught_up_) / 4 : shortest_pause;
    backoff_ends_ = now + std::clamp(share, shortest_pause, longest_pause);
}

void SmChannel::deliver_batch(Receiver& receiver) noexcept {
    SlotHeader slot = reader_.peek();
    for (unsigned count = 1;; ++count) {
        const Bytes bytes = reader_.bytes(slot);
        const bool in_payload_ring = (slot.flags & SlotHeader::in_payload_ring) != 0;
        if (bytes.size() > SlotHeader::capacity) prefetch_for_read(bytes);
        receiver.deliver(slot.tag, bytes);
        reader_.take(slot);
        if (in_payload_ring) reader_.publish();
        // A lone message to a rank that was waiting is likely to be answered at once. Checking for
        // more would delay the reply by a cache miss, and the next poll is soon enough.
        const bool in_burst = (slot.flags & SlotHeader::in_burst) != 0;
        burst_length_ = in_burst ? burst_length_ + 1 : 0;
        if (!in_burst) first_caught_up_ = {};
        if ((!in_burst && has_waited_) || count == longest_batch) break;
        slot = reader_.peek();
        if (slot) continue;
        if (burst_length_ >= min_paused_burst) back_off_reader(in_payload_ring);
        break;
    }
    // Any earlier, and the peer would take the line back.
    if (!has_sent_ && !poller_.has_many_active()) writer_.prefetch_for_reply();
    reader_.publish();
    doorbell_.notify_if_wanted(for_room);
    doorbell_.withdraw_request();
    if (reader_.test_and_clear_freed_block()) [[unlikely]]
        poller_.on_block_freed(ours_);
}

WaitFor SmChannel::arm(const Receiver& receiver) noexcept {
    if (closing_ || doorbell_.has_hung_up()) return WaitFor::nothing;
    // A message that is already waiting keeps this channel polled, so more need no notification.
    const bool leaves_messages = has_messages() && !receiver.takes_messages();
    const bool is_starved = writer_.is_starved() || rma_.writer().is_starved();
    const std::uint32_t reasons =
        for_packet | (leaves_messages ? 0U : for_message) | (is_starved ? for_room : 0U);
    if (std::exchange(reasons_, reasons) != reasons) doorbell_.withdraw_request();
    update_work_flags();
    if (has_work()) return WaitFor::nothing;
    poller_.poll_ring_of(*this);
    return WaitFor::readable;
}

void SmChannel::update_work_flags() noexcept {
    static constexpr std::uint64_t always_set = 1;
    const bool awaits_only_arrivals = !needs_ring_polling() && rma_.is_quiet();
    work_flags_ = {reader_.next_slot(), awaits_only_arrivals ? rma_.next_slot() : &always_set};
}

void SmChannel::prepare_to_sleep() noexcept {
    request_notify();
    if (writer_.awaits_block() || rma_.writer().awaits_block())
        theirs_.header().has_block_waiter.store(true);
    rma_.wake_peer_before_sleep();
}

}  // namespace ferry::sm
