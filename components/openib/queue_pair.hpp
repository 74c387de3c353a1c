// A reliable connection as a stream of bytes, and as a way into the peer's regions. The socket that
// wire-up has checked stays open beside it, and tells either end that the other has gone.
//
// It is made and connected on the progress thread, and from attach() on runs on the data path.
#pragma once

#include "device.hpp"

namespace ferry::openib {

/// What connects a queue pair to the peer's.
struct Path {
    std::uint32_t queue_pair;
    std::uint32_t first_sequence;
    std::uint16_t lid;
    ibv_mtu mtu;
    std::uint8_t reads;  ///< How many RDMA reads may be under way.
    Gid ours;
    Gid theirs;
};

class QueuePair final : public Stream, Rdma {
public:
    explicit QueuePair(Device& device) noexcept;
    ~QueuePair() override;

    /// Zero, with errno set, if it could not be made.
    [[nodiscard]] std::uint32_t number() const noexcept { return pair_ ? pair_->qp_num : 0; }
    std::error_code connect(const Path& path, std::uint32_t first_sequence) noexcept;
    void keep(Descriptor socket) noexcept;

    // From the device.
    void received(const ibv_wc& completion) noexcept;
    void sent(const ibv_wc& completion) noexcept;

    void attach(Waker& waker) noexcept override;
    Moved write(std::span<const iovec> pieces) noexcept override;
    Moved read(std::span<const iovec> pieces) noexcept override;
    Awaits arm(bool has_output) noexcept override;
    void notice() noexcept override;
    [[nodiscard]] int descriptor() const noexcept override { return socket_.get(); }
    /// The device retries, and fails the queue pair when that does not help.
    Health health() noexcept override { return Health::idle; }
    [[nodiscard]] std::chrono::microseconds round_trip() const noexcept override { return {}; }
    Rdma* rdma() noexcept override { return this; }

private:
    static constexpr std::size_t depth = 64;
    static constexpr std::size_t most_inline = 256;

    /// A posted work request, and what it holds until it has ended.
    struct Work {
        std::optional<Buffers::Index> buffer{};
        MemoryRegion temporary{};
        bool is_move = false;
        std::span<std::byte> copy_out{};  // Where a small read goes from its buffer.
    };
    struct Arrival {
        Buffers::Index buffer;
        std::uint32_t at;
        std::uint32_t end;
    };

    Started start(const Move& move) noexcept override;
    std::optional<Status> finished() noexcept override;

    [[nodiscard]] bool has_room() const noexcept;
    std::optional<Buffers::Index> take_buffer() noexcept;
    ibv_send_wr describe(Work work, ibv_sge& piece, ibv_wr_opcode opcode) noexcept;
    void post(std::span<ibv_send_wr> requests) noexcept;
    void send_proof() noexcept;
    void retire(Work& work) noexcept;
    void fail(std::error_code error) noexcept;

    Device& device_;
    Descriptor socket_;
    std::atomic<int> socket_number_{-1};  // For the device's events.
    std::uint32_t inline_size_ = most_inline;
    Owner<ibv_qp, ibv_destroy_qp> pair_;
    std::uint32_t peer_number_ = 0;
    std::size_t packet_size_ = 0;
    Waker* waker_ = nullptr;
    // Nothing is sent before the peer's data path has its end, and no data before the proof.
    enum class Phase { awaiting_peer, proving, open } phase_ = Phase::awaiting_peer;
    std::error_code error_;

    std::array<Work, depth> work_{};
    std::uint64_t posted_ = 0;
    std::uint64_t ended_ = 0;
    std::size_t unsignalled_ = 0;
    std::size_t buffers_held_ = 0;
    std::size_t moves_done_ = 0;
    bool move_refused_ = false;  // The one after those.
    bool gained_room_ = false;

    std::array<Arrival, Buffers::for_receiving> arrivals_{};
    std::uint64_t arrived_ = 0;
    std::uint64_t taken_ = 0;
};

}  // namespace ferry::openib
