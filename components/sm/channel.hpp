// The shared-memory link between two ranks of one host, and its messages. Runs on the data path.
#pragma once

#include "reply_spin.hpp"
#include "rma_ring.hpp"

namespace ferry::sm {

class SmChannel final : public Channel {
public:
    SmChannel(Descriptor socket, SharedMemory ours, SharedMemory theirs, PeerMemory peer) noexcept;

    ~SmChannel() override { mark_abandoned(our_memory_); }

    std::byte* reserve(std::size_t size) noexcept override { return writer_.reserve(size); }
    bool commit(Tag tag, std::size_t size) noexcept override;
    Sent send(Tag tag, Bytes header, Bytes payload) noexcept override;
    RmaTransport* rma_transport() noexcept override { return &rma_; }
    [[nodiscard]] const char* limitation() const noexcept override { return rma_.limitation(); }
    bool poll(Receiver& receiver) noexcept override;
    [[nodiscard]] bool has_messages() const noexcept override { return reader_.has_next(); }
    [[nodiscard]] bool can_assist() const noexcept override { return rma_.has_offers(); }
    [[nodiscard]] bool is_idle() const noexcept override;
    WaitFor arm(const Receiver& receiver) noexcept override;
    void on_readable() noexcept override { doorbell_.listen(); }
    [[nodiscard]] int descriptor() const noexcept override { return doorbell_.socket().get(); }
    void close() noexcept override { closing_ = true; }

private:
    using Clock = std::chrono::steady_clock;

    [[gnu::noinline]] Sent send_general(Tag tag, Bytes header, Bytes payload) noexcept;
    void spin_for_reply(const Receiver& receiver) noexcept;
    bool is_paused() noexcept;
    void pause_reading(bool in_payload_ring) noexcept;
    void deliver_batch(Receiver& receiver) noexcept;
    [[gnu::noinline]] void report_end(Receiver& receiver) noexcept;

    SharedMemory our_memory_;
    SharedMemory their_memory_;
    Segment& ours_ = segment_in(our_memory_);
    Segment& theirs_ = segment_in(their_memory_);
    Doorbell doorbell_;
    RingWriter writer_{theirs_.messages};
    RingReader reader_{ours_.messages};
    bool has_sent_ = false;  // Since the last poll.
    ReplySpin reply_spin_;
    Clock::time_point paused_until_{};
    Clock::time_point first_caught_up_{};  // When this reader first drained the current burst.
    bool closing_ = false;
    unsigned idle_polls_ = 0;
    RmaRing rma_;
};

}  // namespace ferry::sm
