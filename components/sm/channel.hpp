// The link between two ranks of one host, and the messages on it. On the data path.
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
    [[nodiscard]] std::optional<PollWords> poll_words() const noexcept override;
    WaitFor arm(const Receiver& receiver) noexcept override;
    void on_readable() noexcept override { doorbell_.listen(); }
    [[nodiscard]] int descriptor() const noexcept override { return doorbell_.socket().get(); }
    void close() noexcept override { closing_ = true; }

private:
    using Clock = std::chrono::steady_clock;

    [[gnu::noinline]] Sent send_slowly(Tag tag, Bytes header, Bytes payload) noexcept;
    void await_answer(const Receiver& receiver) noexcept;
    bool is_looking_away() noexcept;
    void give_head_start(bool in_payload_ring) noexcept;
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
    Clock::time_point look_away_until_{};
    Clock::time_point first_caught_up_{};  // With the burst that is coming in.
    bool closing_ = false;
    unsigned idle_polls_ = 0;
    RmaRing rma_;
};

}  // namespace ferry::sm
