// The set-up and teardown of a queue pair and of the socket beside it. The data path shares this
// object with the thread that connects it.
#pragma once

#include "errors.hpp"
#include "gids.hpp"
#include "verbs.hpp"

namespace ferry::openib {

/// The attributes that connect a queue pair to the peer's.
struct Path {
    std::uint8_t port;
    std::uint16_t pkey_index;
    bool is_global;
    Gid sgid;
    Gid dgid;
    std::uint16_t dlid;
    std::uint8_t service_level;
    std::uint8_t traffic_class;
    std::uint8_t ack_timeout;
    std::uint8_t retries;
    ibv_mtu mtu;
    std::uint8_t max_rd_atomic;
    std::uint32_t dest_qp_num;
    std::size_t buffer_size;  ///< The smaller of the two ends'.
    std::uint32_t our_psn;
    std::uint32_t their_psn;
};

/// All that the socket carries. An end that has received the first two knows that both are ready.
/// The third is followed by the error, as to_wire() gives it.
enum class Signal : char { ready = 'r', acknowledged = 'h', failed = 'f' };

class Connection {
public:
    /// `count` includes it for as long as it exists.
    explicit Connection(std::atomic<std::size_t>& count) noexcept : count_(count) {
        count_.fetch_add(1, std::memory_order_relaxed);
    }
    ~Connection() {
        qp.reset();  // Before the socket, which its asynchronous events use.
        count_.fetch_sub(1, std::memory_order_relaxed);
    }

    /// Takes the queue pair to RTS, and may block. On failure, both ends see the socket close.
    bool connect(const Path& path) noexcept;
    /// The data path can take the queue pair's completions from now on.
    void attach() noexcept;
    /// Shuts the socket down, which both ends see. The peer is told the first error. Any thread.
    void hang_up(std::error_code error = {}) noexcept;
    /// Why this end has hung up, if it has.
    [[nodiscard]] std::error_code error() const noexcept;
    /// Hangs up, and moves the queue pair to the error state. True if it may now be destroyed;
    /// otherwise it has never received a packet.
    bool stop(std::error_code error) noexcept;
    /// Call after stop(). From then on the queue pair touches no memory. Some drivers remove its
    /// completions at this point.
    void destroy() noexcept;

    /// Call before connect().
    void set_socket(Descriptor socket) noexcept;
    [[nodiscard]] const Descriptor& socket() const noexcept { return socket_; }

    Owner<ibv_qp, ibv_destroy_qp> qp;
    /// The adapter has reported that it will complete no more receives. It orders nothing.
    std::atomic<bool> has_last_receive{false};

private:
    enum Step : unsigned { connected = 1, attached = 2 };

    void finish(Step step) noexcept;

    std::atomic<std::size_t>& count_;
    Descriptor socket_;
    std::atomic<unsigned> steps_{0};  // Each release pairs with the acquire of whoever comes next.
    std::atomic<std::uint32_t> error_{0};  // As on the wire. It orders nothing.
};

}  // namespace ferry::openib
