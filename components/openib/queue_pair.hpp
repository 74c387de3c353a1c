// An RC queue pair as a byte stream with RDMA. The socket from wire-up stays open beside it, and
// tells either end when the other has gone.
//
// It is made on the progress thread, and from attach() on runs under the worker's lock.
#pragma once

#include <ferry/bounded_queue.hpp>

#include "device.hpp"

namespace ferry::openib {

class QueuePair final : public Stream, Rdma {
public:
    /// Throws std::system_error.
    explicit QueuePair(Device& device);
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

private:
    static constexpr std::size_t depth = 64;
    static constexpr std::size_t max_inline = 256;

    /// A posted work request, and the resources that it holds until it completes.
    struct Work {
        std::optional<Buffers::Index> buffer{};
        MemoryRegion temporary{};
        bool is_rdma = false;
        std::span<std::byte> copy_out{};  // Where a small read goes from its buffer.
    };
    struct Arrival {
        Buffers::Index buffer;
        std::uint32_t at;
        std::uint32_t end;
    };

    Started start(const Op& op) noexcept override;
    std::optional<Status> finished() noexcept override;

    [[nodiscard]] bool awaits_completion() const noexcept {
        return posted_ - completed_ > unsignalled_;
    }
    [[nodiscard]] bool has_room() const noexcept;
    std::optional<Buffers::Index> take_buffer() noexcept;
    ibv_send_wr describe(Work work, ibv_sge& sge, ibv_wr_opcode opcode) noexcept;
    void post(std::span<ibv_send_wr> requests) noexcept;
    void send_mtu_probe() noexcept;
    void retire(Work& work) noexcept;
    void fail(std::error_code error) noexcept;

    Device& device_;
    std::shared_ptr<Connection> connection_ = std::make_shared<Connection>();
    std::uint32_t inline_size_ = max_inline;
    std::uint32_t number_;
    std::uint32_t peer_number_ = 0;
    std::size_t packet_size_ = 0;
    std::size_t send_size_ = 0;
    Waker* waker_ = nullptr;
    // Nothing is sent before both ends are ready, and no data before the MTU probe has completed.
    enum class Phase { awaiting_peer, probing, open } phase_ = Phase::awaiting_peer;
    unsigned signals_received_ = 0;
    std::error_code error_;

    std::array<Work, depth> work_{};
    std::uint64_t posted_ = 0;
    std::uint64_t completed_ = 0;
    std::size_t unsignalled_ = 0;
    std::size_t buffers_held_ = 0;
    std::size_t rdma_ops_done_ = 0;
    bool rdma_op_refused_ = false;  // The operation after those had a remote access error.
    bool gained_room_ = false;

    BoundedQueue<Arrival, Buffers::for_receiving> arrivals_;
};

}  // namespace ferry::openib
