// The ring for RMA packets. A small payload goes by copy-in/copy-out, in chunks that the two ranks
// pipeline. A large one may go by a single copy with CMA, of which each rank does a share. Runs
// under the worker's lock.
#pragma once

#include "cma_queue.hpp"
#include "doorbell.hpp"
#include "reply_timeout.hpp"
#include "ring.hpp"

namespace ferry::sm {

class RmaRing final : public RmaTransport {
public:
    RmaRing(const Inbox& ours, const Inbox& theirs, Doorbell& doorbell, PeerMemory peer) noexcept;

    [[nodiscard]] std::size_t chunk(Direction direction,
                                    std::size_t remaining) const noexcept override;
    [[nodiscard]] bool has_single_copy() const noexcept override { return true; }
    Sent post(Bytes packet, Bytes payload, RegionId region_id, Hint hint) noexcept override;
    bool stop_using(RegionId region_id, Bytes memory) noexcept override;
    bool send_descriptor(const Descriptor& descriptor) noexcept override {
        return doorbell_.send_descriptor(descriptor);
    }
    Descriptor receive_descriptor() noexcept override { return doorbell_.receive_descriptor(); }

    bool stop_using_all_memory() noexcept override;
    [[nodiscard]] const char* limitation() const noexcept { return peer_.limitation(); }

    /// Whether a packet has been posted since the last call.
    bool test_and_clear_posted() noexcept { return std::exchange(has_posted_, false); }
    /// Records that the caller has spun for the next packet, outside poll().
    void mark_waited() noexcept { was_quiet_ = true; }
    /// True if anything moved.
    bool poll(Receiver& receiver) noexcept {
        const bool quiet = is_quiet();
        const bool was_quiet = std::exchange(was_quiet_, quiet);
        return !quiet && work(receiver, was_quiet);
    }
    [[nodiscard]] bool is_quiet() const noexcept {
        return !has_next() && offered_.empty() && !writer_.is_starved();
    }
    /// A word that is zero until a packet arrives.
    [[nodiscard]] std::uint64_t* next_slot() const noexcept {
        return may_have_packets() ? reader_.next_slot()
                                  : reinterpret_cast<std::uint64_t*>(&has_packets_);
    }
    /// Whether this end has a copy to share, or waits for the peer to answer.
    [[nodiscard]] bool wants_polling() const noexcept { return !offered_.empty() || awaits_peer(); }
    [[nodiscard]] bool awaits_peer() const noexcept {
        return unanswered_ > 0 || writer_.is_starved();
    }
    /// Call after a poll that found nothing while awaits_peer().
    void wake_peer_if_overdue() noexcept;
    /// Wakes a peer that owes an answer, in case its application has stopped polling.
    void wake_peer_before_sleep() noexcept;
    [[nodiscard]] bool has_work() const noexcept;
    [[nodiscard]] RingReader& reader() noexcept { return reader_; }
    [[nodiscard]] RingWriter& writer() noexcept { return writer_; }

private:
    [[nodiscard]] bool may_have_packets() const noexcept {
        return has_packets_.load(std::memory_order_relaxed) != 0;
    }
    [[nodiscard]] bool has_next() const noexcept {
        return may_have_packets() && reader_.has_next();
    }
    template <typename Offered, typename Accepted>
    bool cancel_transfers_if(Offered is_offered, Accepted is_accepted) noexcept;
    [[gnu::noinline]] bool work(Receiver& receiver, bool was_quiet) noexcept;
    void receive(SlotHeader slot, Receiver& receiver) noexcept;
    void accept_transfers(std::uint8_t packet_size, Receiver& receiver) noexcept;
    bool copy_first_transfer() noexcept;
    bool copy_offered() noexcept;
    void forget_finished() noexcept;

    RingReader reader_;
    RingWriter writer_;
    std::atomic<std::uint64_t>& has_packets_;
    const Inbox& ours_;
    const Inbox& theirs_;
    Doorbell& doorbell_;
    bool has_ever_posted_ = false;
    bool has_posted_ = false;
    bool has_woken_peer_ = false;
    int unanswered_ = 0;  // Packets posted less those received. At zero, the next is a request.
    bool was_quiet_ = false;
    ReplyTimeout reply_timeout_;
    PeerMemory peer_;
    CmaQueue offered_{CmaQueue::Role::sender, peer_};
    CmaQueue accepted_{CmaQueue::Role::receiver, peer_};  // For the reader's next packets.
};

}  // namespace ferry::sm
