// The set-up and teardown of a queue pair and of the socket beside it. The data path shares this
// object with the thread that connects it.
#pragma once

#include "gids.hpp"
#include "verbs.hpp"

namespace ferry::openib {

/// The attributes that connect a queue pair to the peer's.
struct Path {
    std::uint8_t port;
    bool is_global;
    Gid sgid;
    Gid dgid;
    std::uint16_t dlid;
    ibv_mtu mtu;
    std::uint8_t max_rd_atomic;
    std::uint32_t dest_qp_num;
    std::size_t buffer_size;  ///< The smaller of the two ends'.
    std::uint32_t our_psn;
    std::uint32_t their_psn;
};

/// The only bytes that the socket carries. An end that has received both knows that both are ready.
enum class ReadySignal : char { ready = 'r', acknowledged = 'h' };

class Connection {
public:
    /// Takes the queue pair to RTS, and may block. On failure, both ends see the socket close.
    bool connect(const Path& path) noexcept;
    /// The data path can take the queue pair's completions from now on.
    void attach() noexcept;
    /// Shuts the socket down, which both ends see. Any thread may call it.
    void hang_up() noexcept;
    /// Hangs up, and moves the queue pair to the error state. True if it may now be destroyed;
    /// otherwise it has never received a packet.
    bool stop() noexcept;
    /// Call after stop(). From then on the queue pair touches no memory. Some drivers remove its
    /// completions at this point.
    void destroy() noexcept;

    /// Call before connect().
    void set_socket(Descriptor socket) noexcept;
    [[nodiscard]] const Descriptor& socket() const noexcept { return socket_; }

private:
    enum Step : unsigned { connected = 1, attached = 2 };

    void finish(Step step) noexcept;

    Descriptor socket_;
    std::atomic<unsigned> steps_{0};  // Each release pairs with the acquire of whoever comes next.

public:
    /// Declared last and so destroyed first, since its asynchronous events use the socket.
    Owner<ibv_qp, ibv_destroy_qp> qp;
};

}  // namespace ferry::openib
