// An RC queue pair as a byte stream with RDMA. The socket from wire-up stays open beside it, and
// tells either end when the other has gone.
//
// It is made on the progress thread, and from attach() on runs under the worker's lock.
#pragma once

#include <ferry/bounded_queue.hpp>

#include "devices.hpp"

namespace ferry::openib {

class QueuePair final : public Stream, Rdma {
public:
    /// `flush_rkey` is that of the peer's port. Throws std::system_error.
    QueuePair(Devices& devices, Ports ports, std::uint32_t flush_rkey);
    ~QueuePair() override;

    [[nodiscard]] std::uint32_t number() const noexcept { return number_; }
    /// Starts connecting in the background. A failure shows as a broken stream.
    void connect(const Path& path, Descriptor socket) noexcept;

    // The device calls these with this queue pair's completions.
    void received(const ibv_wc& completion) noexcept;
    void sent(const ibv_wc& completion) noexcept;

    void attach(Waker& waker) noexcept override;
    Moved write(std::span<const iovec> pieces) noexcept override;
    Moved read(std::span<const iovec> pieces) noexcept override;
    WaitFor arm(bool has_output) noexcept override;
    void on_readable() noexcept override;
    [[nodiscard]] int descriptor() const noexcept override { return connection_->socket().get(); }
    Health health() noexcept override;
    [[nodiscard]] std::chrono::microseconds round_trip() const noexcept override { return {}; }
    Rdma* rdma() noexcept override { return this; }
    [[nodiscard]] bool wants_batches() const noexcept override { return false; }

private:
    using Clock = std::chrono::steady_clock;

    static constexpr std::size_t depth = 64;
    static constexpr std::size_t max_inline = 256;

    /// A posted work request, and the resources that it holds until it completes.
    struct Work {
        /// A flush is a read of ferry's own, which makes the writes before it visible.
        enum class Kind : std::uint8_t { send, write, read, flush };

        std::optional<Buffers::Index> buffer{};
        Kind kind = Kind::send;
        SharedRegion pinned{};
        std::span<std::byte> copy_out{};  // Where a small read goes from its buffer.
    };
    struct Arrival {
        Buffers::Index buffer;
        std::uint32_t at;
        std::uint32_t end;
    };

    [[nodiscard]] Ports ports() const noexcept override { return ports_; }
    [[nodiscard]] bool caches_registrations() const noexcept override {
        return devices_.registrations().cache().takes(1);
    }
    [[nodiscard]] std::size_t largest_chunk(RmaTransport::Direction direction,
                                            std::span<std::byte> whole) const noexcept override;
    Started start(const Op& op) noexcept override;
    std::optional<Status> finished() noexcept override;

    [[nodiscard]] bool awaits_completion() const noexcept {
        return posted_ - completed_ > unsignalled_;
    }
    [[nodiscard]] bool has_room() const noexcept;
    std::optional<Buffers::Index> take_buffer() noexcept;
    ibv_send_wr describe(Work work, ibv_sge& sge, ibv_wr_opcode opcode) noexcept;
    void post(std::span<ibv_send_wr> requests) noexcept;
    std::optional<ibv_sge> local_side_of(const Op& op, Work& work) noexcept;
    void flush_writes() noexcept;
    void send_mtu_probe() noexcept;
    void complete(Work& work) noexcept;
    void retire(Work& work) noexcept;
    void fail(std::error_code error) noexcept;

    Devices& devices_;
    Ports ports_;
    Device& device_ = devices_[ports_.ours];
    std::uint32_t flush_rkey_;
    std::shared_ptr<Connection> connection_ = devices_.new_connection();
    std::uint32_t inline_size_ = max_inline;
    std::uint32_t number_;
    std::uint32_t peer_number_ = 0;
    std::size_t packet_size_ = 0;
    std::size_t send_size_ = 0;
    Waker* waker_ = nullptr;
    // Nothing is sent before both ends are ready, and no data before the MTU probe has completed.
    enum class Phase { awaiting_peer, probing, open } phase_ = Phase::awaiting_peer;
    unsigned signals_received_ = 0;
    Clock::time_point probed_at_{};
    std::error_code error_;

    std::array<Work, depth> work_{};
    std::uint64_t posted_ = 0;
    std::uint64_t completed_ = 0;
    std::size_t unsignalled_ = 0;
    std::size_t buffers_held_ = 0;
    std::size_t rdma_ops_done_ = 0;
    // An ACK says only that the peer's adapter has a write. A read that follows it pushes it to
    // memory.
    std::size_t writes_acknowledged_ = 0;
    bool has_unflushed_write_ = false;
    bool is_flushing_ = false;
    bool rdma_op_refused_ = false;  // The operation after those had a remote access error.
    bool gained_room_ = false;
    bool has_dropped_bytes_ = false;  // So none of those that follow may be read.

    BoundedQueue<Arrival, Buffers::most_for_receiving, 16> arrivals_;
};

}  // namespace ferry::openib
