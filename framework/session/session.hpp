// A reliable channel over a stream that may break and be replaced. It does framing, credit-based
// flow control, batching, and replay after a reconnect. It makes no system call of its own, and
// only its BatchPolicy reads a clock. Needs the worker's lock.
//
// Sending touches only the replay window and the stream's write side. Everything else happens in
// poll(), which is never re-entered. That is why a handler may send.
#pragma once

#include <ferry/component.hpp>

#include <optional>

#include "framework/base/name.hpp"
#include "framework/session/batch_policy.hpp"
#include "framework/session/replay_window.hpp"

namespace ferry::session {

/// Whether the error is this process's own, so that a new link would fail in the same way.
inline bool is_local(std::error_code error) noexcept {
    return error == std::errc::bad_address || error == std::errc::not_enough_memory ||
           error == std::errc::no_buffer_space;
}

class Session final : public Channel, RmaTransport {
public:
    /// Each write ends in a short TCP segment, so fewer writes are faster. A larger batch would
    /// keep the receiver waiting for too much of the credit window.
    static constexpr std::size_t largest_batch = max_credit / 4;

    struct Options {
        std::size_t batch_size = largest_batch;
        std::size_t credit = max_credit;  ///< What this end offers.
        bool allows_zero_copy = false;
    };

    explicit Session(const Options& options) noexcept
        : allows_zero_copy_(options.allows_zero_copy),
          our_preamble_{0, options.credit},
          batching_(options.batch_size) {}

    /// Closes the old stream before it sends its received count on the new one, so that no late
    /// byte can arrive.
    void attach_stream(std::unique_ptr<Stream> stream, Generation generation = 0) noexcept;
    /// Set once the stream has failed. The owner then detaches it and finds another.
    [[nodiscard]] const std::optional<LinkBreak>& broken() const noexcept { return broken_; }
    void detach_stream() noexcept;
    /// Set while nothing gets through the stream. The stream is kept, in case it is only slow.
    [[nodiscard]] const std::optional<LinkBreak>& stall() const noexcept { return stall_; }
    /// Nothing more is read or written, and the next poll reports the end.
    void fail(std::error_code error) noexcept {
        if (!fault_) fault_ = error;
    }
    /// Why the stream is being closed: as broken(), but also for one that is being replaced.
    [[nodiscard]] std::optional<LinkBreak> close_cause() const noexcept {
        if (!stream_ || broken_) return broken_;
        if (stall_) return stall_;
        return LinkBreak{make_error_code(std::errc::connection_reset), is_resumed()};
    }
    /// Whether the peer has been heard on the present stream.
    [[nodiscard]] bool is_resumed() const noexcept { return preamble_read_ == sizeof(Preamble); }
    [[nodiscard]] std::chrono::microseconds round_trip() const noexcept {
        return stream_ ? stream_->round_trip() : std::chrono::microseconds();
    }
    [[nodiscard]] Rdma* rdma() const noexcept { return stream_ ? stream_->rdma() : nullptr; }
    /// The RMA packet whose payload is arriving, if any, and how much of the payload has arrived.
    [[nodiscard]] std::pair<Bytes, std::size_t> half_received() const noexcept {
        return incoming_ ? std::pair(incoming_->bytes(), incoming_->done)
                         : std::pair(Bytes(), std::size_t{0});
    }

    /// Has both ends close the stream once all that is on its way has arrived.
    void suspend() noexcept;
    /// Either end has asked for that, so the end of the stream is no fault. It lasts until the
    /// next.
    [[nodiscard]] bool is_suspended() const noexcept { return is_suspended_; }
    [[nodiscard]] bool has_stream() const noexcept { return bool(stream_); }
    /// While it is suspended: whether it has something that the peer must get.
    [[nodiscard]] bool needs_stream() const noexcept {
        return has_unacknowledged() || phase_ != Phase::open ||
               next_ack_.handled - handled_at_suspend_ >= ack_interval();
    }
    /// A count that grows with the traffic in either direction.
    [[nodiscard]] Offset traffic() const noexcept { return window_.end() + next_ack_.received; }

    enum class OnStall { breaks, keeps };
    /// Called about once a second. Sends an overdue ack, detects a stall, and frees idle buffers.
    /// False once it need not be called again until the session is next used.
    bool housekeeping(OnStall on_stall = OnStall::breaks) noexcept;
    [[nodiscard]] std::size_t buffer_bytes() const noexcept {
        return window_.capacity() + rx_buffer_.capacity() + undelivered_.capacity();
    }
    /// Frees the buffers that are empty, and lets the peer free its own by an early ack.
    void release_buffers() noexcept;
    /// Whether any message is still unacknowledged.
    [[nodiscard]] bool has_undelivered() const noexcept {
        return window_.acknowledged() < messages_end_;
    }

    std::byte* reserve(std::size_t size) noexcept override;
    bool commit(Tag tag, std::size_t size) noexcept override;
    Sent send(Tag tag, Bytes header, Bytes payload) noexcept override;
    unsigned pipeline_depth(std::size_t size) noexcept override;
    void write_batch() noexcept override {
        batching_.end_burst();
        fragments_held_ = 0;
        write_pending();
    }
    RmaTransport* rma_transport() noexcept override { return this; }
    bool poll(Receiver& receiver) noexcept override;
    [[nodiscard]] bool has_messages() const noexcept override { return !undelivered_.empty(); }
    WaitFor arm(const Receiver& receiver) noexcept override;
    void on_readable() noexcept override {
        if (stream_) stream_->on_readable();
    }
    [[nodiscard]] int descriptor() const noexcept override {
        return stream_ ? stream_->descriptor() : -1;
    }
    void close() noexcept override;

private:
    enum class Phase { open, closing, said_goodbye };
    static constexpr std::size_t min_read = 512;
    // What may be written from one poll to the next: a chunk and the frames around it, or less
    // while a payload is coming in. Two ends that wrote faster than they read would fill each
    // other's receive buffers, where Linux drops packets that then wait for a timeout.
    static constexpr std::size_t usual_write_budget = largest_chunk / 8 * 9;
    static constexpr std::size_t write_budget_while_receiving = largest_chunk / 2;

    /// An RMA packet whose payload is arriving.
    struct IncomingPayload {
        alignas(8) std::array<std::byte, longest_packet> packet;
        std::size_t packet_size;
        std::size_t size;
        std::size_t done;

        [[nodiscard]] Bytes bytes() const noexcept { return {packet.data(), packet_size}; }
    };

    // session_send.cpp
    [[nodiscard]] std::size_t chunk(Direction direction,
                                    std::size_t remaining) const noexcept override;
    [[nodiscard]] bool offers_zero_copy(std::size_t size) const noexcept override {
        return size >= zero_copy_threshold_;
    }
    Sent post(Bytes packet, Bytes payload, RegionId region_id, Hint hint) noexcept override;
    bool stop_using(RegionId region_id, Bytes memory) noexcept override;
    std::byte* reserve_in_window(std::size_t size) noexcept;
    bool batch_or_write() noexcept;
    void finish_frame(std::byte* frame, Frame::Kind kind, Tag tag, std::size_t size) noexcept;
    bool append(Frame::Kind kind, Bytes body, Tag tag = 0) noexcept;
    void acknowledge() noexcept;
    void write_pending() noexcept;
    void write() noexcept;
    void say_goodbye() noexcept;
    void append_suspend(Frame::Kind kind) noexcept;
    [[nodiscard]] bool has_unacknowledged() const noexcept {
        return window_.acknowledged() < std::max(messages_end_, packets_end_);
    }
    Stream::Health health() noexcept;
    [[nodiscard]] bool has_output() const noexcept;

    // session_receive.cpp
    bool read_preamble() noexcept;
    bool read_frames(Receiver& receiver) noexcept;
    void parse_frames(Receiver& receiver) noexcept;
    bool copy_payload(Receiver& receiver) noexcept;
    std::size_t read(std::span<const iovec> pieces) noexcept;
    bool handle_frame(const Frame& frame, Bytes whole, Receiver& receiver) noexcept;
    void handle_suspend(Frame::Kind kind, Suspend body) noexcept;
    bool handle_message(Bytes whole, Receiver& receiver) noexcept;
    bool deliver_held_messages(Receiver& receiver) noexcept;
    void deliver(Bytes whole, Receiver& receiver) noexcept;
    [[nodiscard]] bool is_ack_due() const noexcept;
    // An ack that cannot be piggybacked is sent after this many bytes, before credit runs out.
    [[nodiscard]] std::size_t ack_interval() const noexcept { return credit_ / 4; }

    // The link.
    std::unique_ptr<Stream> stream_;
    std::optional<LinkBreak> broken_;
    std::optional<LinkBreak> stall_;
    Generation generation_ = 0;
    bool is_suspended_ = false;
    bool wants_batches_ = true;
    bool allows_zero_copy_;
    std::size_t zero_copy_threshold_ = SIZE_MAX;
    Preamble our_preamble_;
    Preamble peer_preamble_{};
    std::size_t preamble_written_ = 0;
    std::size_t preamble_read_ = 0;
    std::size_t credit_ = min_credit;  // Until the peer's offer has come.

    // Sending.
    ReplayWindow window_;
    std::byte* reserved_ = nullptr;
    std::uint64_t credit_used_ = 0;  // The span of all messages sent.
    std::uint64_t peer_handled_ = 0;
    Offset messages_end_ = 0;
    Offset packets_end_ = 0;
    Offset goodbye_end_ = 0;
    bool wrote_in_bulk_ = false;  // A congested stream has made progress since the last poll.
    BatchPolicy batching_;
    std::size_t write_budget_ = usual_write_budget;
    bool congested_ = false;       // The stream or the write budget has held bytes back.
    bool is_corked_ = false;       // More packets have arrived, whose replies can share a write.
    unsigned fragments_held_ = 0;  // So many sends wait for the last of their pipelined message.
    Phase phase_ = Phase::open;

    // Receiving.
    ByteQueue rx_buffer_;  // Bytes that have been read and not yet parsed.
    std::optional<IncomingPayload> incoming_;
    ByteQueue undelivered_;  // Messages that came while handlers could not run.
    std::size_t read_ahead_ = min_read;
    Ack next_ack_{};
    Ack last_ack_{};
    bool owes_ack_ = false;  // Something other than an ack has arrived since the last ack.
    bool heard_goodbye_ = false;
    std::error_code fault_;  // An error that a reconnect cannot cure.

    Offset suspend_reply_end_ = 0;          // 0 unless this end has sent one on the present stream.
    std::uint64_t handled_at_suspend_ = 0;  // What the peer was last sure to be told.
    unsigned seconds_suspending_ = 0;

    Offset traffic_at_housekeeping_ = 0;
    Offset acknowledged_at_housekeeping_ = 0;
    unsigned seconds_without_ack_ = 0;
};

}  // namespace ferry::session
