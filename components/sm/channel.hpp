// The shared-memory link between two ranks of one host, and its messages. Runs under the worker's
// lock.
#pragma once

#include "reply_spin.hpp"
#include "rma_ring.hpp"

namespace ferry::sm {

class ChannelPoller;

class SmChannel final : public Channel {
public:
    SmChannel(ChannelPoller& poller, Descriptor socket, Inbox ours, Inbox theirs,
              PeerMemory peer) noexcept;
    ~SmChannel() override;

    void attach(Waker& waker) noexcept override;
    std::byte* reserve(std::size_t size) noexcept override {
        return writer_.reserve(size, [] { return true; });
    }
    bool commit(Tag tag, std::size_t size) noexcept override;
    Sent send(Tag tag, Bytes header, Bytes payload) noexcept override;
    unsigned pipeline_depth(std::size_t size) noexcept override;
    RmaTransport* rma_transport() noexcept override { return &rma_; }
    [[nodiscard]] const char* limitation() const noexcept override { return rma_.limitation(); }
    bool poll(Receiver& receiver) noexcept override;
    [[nodiscard]] bool has_messages() const noexcept override { return reader_.has_next(); }
    // A block may be freed by a third process, which cannot notify this one.
    [[nodiscard]] bool wants_polling() const noexcept override {
        return rma_.wants_polling() || writer_.awaits_block();
    }
    WaitFor arm(const Receiver& receiver) noexcept override;
    void on_readable() noexcept override { doorbell_.drain_socket(); }
    [[nodiscard]] int descriptor() const noexcept override { return doorbell_.socket().get(); }
    void close() noexcept override { closing_ = true; }

    // For the ChannelPoller, while the channel is armed.
    [[nodiscard]] const Inbox& inbox() const noexcept { return ours_; }
    [[nodiscard]] Doorbell& doorbell() noexcept { return doorbell_; }
    [[nodiscard]] bool has_work() const noexcept {
        const auto is_set = [](const std::uint64_t* flag) {
            return __atomic_load_n(flag, __ATOMIC_ACQUIRE) != 0;  // As in RingReader::peek().
        };
        return std::ranges::any_of(work_flags_, is_set) && check_for_work();
    }
    /// Words of which one is non-zero whenever there is work. Mostly they are the next slot of each
    /// ring, so that a look at an idle channel touches little memory.
    [[nodiscard]] const std::array<const std::uint64_t*, 2>& work_flags() const noexcept {
        return work_flags_;
    }
    void update_work_flags() noexcept;
    /// Whether it waits for something of which no notification is sure to come.
    [[nodiscard]] bool needs_ring_polling() const noexcept { return (reasons_ & for_room) != 0; }
    void request_notify() noexcept { doorbell_.request_notify(reasons_); }
    void prepare_to_sleep() noexcept;
    [[gnu::always_inline]] void prefetch_for_delivery() const noexcept {
        reader_.prefetch_payload();
        doorbell_.prefetch_request();
    }
    void wake() noexcept {
        doorbell_.withdraw_request();
        waker_->wake();
    }
    bool is_ring_polled = false;

private:
    using Clock = std::chrono::steady_clock;

    [[nodiscard]] bool check_for_work() const noexcept {
        return ((reasons_ & for_message) != 0 && has_messages()) || writer_.has_regained_room() ||
               rma_.has_work();
    }
    void after_send() noexcept;
    [[gnu::noinline]] Sent send_inline_outside_burst(Tag tag, Bytes header, Bytes payload) noexcept;
    [[gnu::noinline]] Sent send_general(Tag tag, Bytes header, Bytes payload) noexcept;
    void spin_for_reply(const Receiver& receiver) noexcept;
    bool is_backing_off() noexcept;
    void back_off_reader(bool in_payload_ring) noexcept;
    void deliver_batch(Receiver& receiver) noexcept;
    [[gnu::noinline]] void report_end(Receiver& receiver) noexcept;

    std::array<const std::uint64_t*, 2> work_flags_{};
    ChannelPoller& poller_;
    Waker* waker_ = nullptr;
    Inbox ours_;
    Inbox theirs_;
    Doorbell doorbell_;
    RingWriter writer_{theirs_, Inbox::messages};
    RingReader reader_{ours_, Inbox::messages};
    std::uint32_t reasons_ = 0;  // What it was last armed for.
    bool has_sent_ = false;      // Since the last poll.
    ReplySpin reply_spin_;
    unsigned burst_length_ = 0;  // Of the one that is being received.
    Clock::time_point backoff_ends_{};
    Clock::time_point first_caught_up_{};  // When this reader first drained the current burst.
    bool skips_rma_ring_ = false;
    bool closing_ = false;
    bool has_waited_ = false;  // The last poll found no message.
    RmaRing rma_;
};

}  // namespace ferry::sm
