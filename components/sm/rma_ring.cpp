#include "rma_ring.hpp"

#include <algorithm>
#include <cstring>

#include "non_temporal.hpp"

namespace ferry::sm {
namespace {

// One poll copies at most the transfers that have been accepted, so this bounds its duration.
constexpr std::size_t largest_transfer = std::size_t{4} << 20;
constexpr unsigned max_packets_per_poll = 32;
constexpr std::size_t longest_unpublished = 2 * line;

bool is_offered(SlotHeader slot) noexcept {
    return (slot.flags & SlotHeader::offered) != 0;
}

// In this ring, the slot's tag holds the length of the RMA packet.
Bytes packet_in(Bytes bytes, SlotHeader slot) noexcept {
    return bytes.first(std::min<std::size_t>(slot.tag, bytes.size()));
}

}  // namespace

RmaRing::RmaRing(const Inbox& ours, const Inbox& theirs, Doorbell& doorbell,
                 PeerMemory peer) noexcept
    : reader_(ours, Inbox::rma_packets),
      writer_(theirs, Inbox::rma_packets),
      has_packets_(ours.header().has_packets),
      ours_(ours),
      theirs_(theirs),
      doorbell_(doorbell),
      peer_(peer) {}

std::size_t RmaRing::chunk(Direction direction, std::size_t remaining) const noexcept {
    if (remaining <= copy_in_out_chunk) return remaining;
    const Inbox& receiver = direction == Direction::out ? theirs_ : ours_;
    return receiver.state().accepts_cma.load(std::memory_order_relaxed)
               ? std::min(remaining, largest_transfer)
               : copy_in_out_chunk;
}

Sent RmaRing::post(Bytes packet, Bytes payload, RegionId region_id, Hint hint) noexcept {
    const bool offers = payload.size() > copy_in_out_chunk;
    const std::size_t size = packet.size() + (offers ? 0 : payload.size());
    if (offers && !offered_.make_room()) return Sent::no_room;
    if (!std::exchange(has_ever_posted_, true))
        theirs_.header().has_packets.store(1, std::memory_order_relaxed);
    // If this process stopped in the middle of a shared copy, the blocks behind it would stay held.
    std::byte* room = writer_.reserve(size, [this] { return forget_finished(), offered_.empty(); });
    if (room == nullptr) return Sent::no_room;
    std::memcpy(room, packet.data(), packet.size());
    if (offers) {
        forget_finished();  // Includes this line's earlier transfer, which the reader has passed.
        offered_.offer(theirs_.cma_transfers()[writer_.line_number()], payload, region_id);
    } else if (hint == Hint::non_temporal) {
        copy_non_temporal(payload, room + packet.size());
    } else {
        copy_bytes(payload, room + packet.size());
    }
    writer_.commit(Tag(packet.size()), size, offers ? SlotHeader::offered : 0);
    has_posted_ = true;
    has_woken_peer_ = false;
    ++unanswered_;
    doorbell_.notify_if_wanted(for_packet);
    return Sent::yes;
}

bool RmaRing::stop_using(RegionId region_id, Bytes memory) noexcept {
    return cancel_transfers_if(
        [&](const CmaQueue::Active& open) { return open.region_id == region_id; },
        [&](const CmaQueue::Active& open) { return overlap(open.local, memory); });
}

bool RmaRing::stop_using_all_memory() noexcept {
    const auto all = [](const CmaQueue::Active& /*open*/) { return true; };
    return cancel_transfers_if(all, all);
}

// An accepted transfer is completed, not failed: it may be for another region of the same memory.
template <typename Offered, typename Accepted>
bool RmaRing::cancel_transfers_if(Offered is_offered, Accepted is_accepted) noexcept {
    bool has_stopped = true;
    forget_finished();
    for (std::size_t i = 0; i < offered_.size(); ++i) {
        if (!is_offered(offered_[i])) continue;
        offered_[i].fail();
        doorbell_.notify_if_wanted(for_packet);
        has_stopped &= offered_[i].is_finished();
    }
    for (std::size_t i = 0; i < accepted_.size(); ++i) {
        if (!is_accepted(accepted_[i])) continue;
        while (accepted_[i].has_unclaimed() && accepted_.copy()) {
        }
        has_stopped &= accepted_[i].is_finished();
    }
    if (!has_stopped) doorbell_.drain_socket();
    return has_stopped || doorbell_.has_hung_up();
}

bool RmaRing::has_work() const noexcept {
    if (writer_.has_regained_room()) return true;
    if (accepted_.empty()) return has_next();
    return accepted_[0].is_finished() || accepted_[0].has_unclaimed();
}

void RmaRing::wake_peer_if_overdue() noexcept {
    if (reply_timeout_.has_expired() && !doorbell_.peer_is_copying()) doorbell_.ring();
}

// Once is enough, since a peer that has been woken asks for notifications before it sleeps again.
void RmaRing::wake_peer_before_sleep() noexcept {
    if (awaits_peer() && !std::exchange(has_woken_peer_, true)) doorbell_.ring();
}

bool RmaRing::work(Receiver& receiver, bool was_quiet) noexcept {
    bool moved = writer_.regained_room();
    bool has_copied = false;
    bool has_taken = false;
    const auto publish = [this] {
        reader_.publish();
        doorbell_.notify_if_wanted(for_room);
    };
    // As with messages, the first packet after a wait is likely to be alone.
    for (unsigned left = was_quiet ? 1 : max_packets_per_poll; left > 0; --left) {
        const SlotHeader slot = reader_.peek();
        if (!slot) break;
        if (is_offered(slot)) {
            if (!has_copied && (accepted_.empty() || !accepted_[0].is_finished())) {
                accept_transfers(slot.tag, receiver);
                moved |= has_copied = copy_first_transfer();
            }
            if (accepted_.empty() || !accepted_[0].is_finished()) break;
        }
        receive(slot, receiver);
        reader_.take(slot);
        has_taken = true;
        // The writer of a long payload may be waiting for its room. Short ones share one store.
        if (slot.size > longest_unpublished) publish();
    }
    if (has_taken) publish();
    moved |= has_taken;
    // While the application computes, leave it the core, and let the peer copy alone.
    if (!offered_.empty() && receiver.takes_messages()) moved |= copy_offered();
    if (moved) {
        reply_timeout_.reset();
        has_woken_peer_ = false;
    }
    return moved;
}

void RmaRing::receive(SlotHeader slot, Receiver& receiver) noexcept {
    const Bytes bytes = reader_.bytes(slot);
    const Bytes packet = packet_in(bytes, slot);
    const Bytes payload = bytes.subspan(packet.size());
    bool intact = true;
    if (is_offered(slot)) {
        intact = !accepted_[0].transfer->failed.load(std::memory_order_relaxed);
        accepted_.pop();
    } else if (std::byte* buffer =
                   payload.empty() ? nullptr : receiver.rx_buffer_for(packet, payload.size(), 0)) {
        copy_bytes(payload, buffer);
    }
    if (unanswered_-- <= 0) writer_.prefetch_line();  // For the reply.
    receiver.rx_done(packet, intact);
}

// Accepts the CMA transfers of the next packets, for as long as those have the same size.
void RmaRing::accept_transfers(std::uint8_t packet_size, Receiver& receiver) noexcept {
    RingReader lookahead = reader_;
    for (std::size_t ahead = 0, bytes = 0;
         ahead < CmaQueue::max_accepted && bytes < largest_transfer; ++ahead) {
        const SlotHeader slot = lookahead.peek();
        if (!is_offered(slot) || slot.tag != packet_size) return;
        if (ahead == accepted_.size()) {
            CmaTransfer& transfer = ours_.cma_transfers()[lookahead.line_number()];
            const std::size_t size = transfer.size;
            accepted_.accept(
                transfer,
                receiver.rx_buffer_for(packet_in(lookahead.bytes(slot), slot), size, ahead), size);
        }
        bytes += accepted_[ahead].local.size();
        lookahead.take(slot);
    }
}

bool RmaRing::copy_first_transfer() noexcept {
    bool copied = false;
    ours_.header().is_copying.store(true, std::memory_order_relaxed);
    // With offers of this end's to read, the peer is as busy, and sharing would only add calls.
    while (accepted_[0].has_unclaimed() && accepted_.copy(!offered_.empty())) copied = true;
    ours_.header().is_copying.store(false, std::memory_order_relaxed);
    if (copied && !peer_.is_usable())
        ours_.state().accepts_cma.store(false, std::memory_order_relaxed);
    return copied;
}

bool RmaRing::copy_offered() noexcept {
    const bool copied = peer_.is_usable() && offered_.copy();
    copied ? doorbell_.notify_if_wanted(for_packet) : forget_finished();
    return copied;
}

void RmaRing::forget_finished() noexcept {
    while (!offered_.empty() && offered_[0].is_finished()) offered_.pop();
}

}  // namespace ferry::sm
