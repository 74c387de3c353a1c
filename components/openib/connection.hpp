// A queue pair and the socket beside it, as far as making them ready goes. The Connector
// shares this object while it connects it.
#pragma once

#include "gids.hpp"
#include "verbs.hpp"

namespace ferry::openib {

/// What connects a queue pair to the peer's.
struct Path {
    std::uint8_t port;
    bool needs_routing_header;
    Gid ours;
    Gid theirs;
    std::uint16_t lid;
    ibv_mtu mtu;
    std::uint8_t reads;  ///< How many RDMA reads may be under way.
    std::uint32_t queue_pair;
    std::size_t buffer_size;  ///< The smaller of the two ends'.
    std::uint32_t our_sequence;
    std::uint32_t their_sequence;
};

/// All that the socket carries. An end that has had both knows that both ends are ready.
enum class Word : char { ready = 'r', heard = 'h' };

class Connection {
public:
    /// May block. False on failure, which both ends learn of from the socket.
    bool connect(const Path& path) noexcept;
    /// The data path can take the queue pair's completions from now on.
    void attach() noexcept;
    /// Has both ends see the socket end. Any thread.
    void hang_up() noexcept;
    /// Hangs up, and has the queue pair take no more packets. True if it may now be destroyed;
    /// otherwise it has never taken any.
    bool stop() noexcept;
    /// After stop(). From then on the queue pair touches no memory. Some drivers remove its
    /// completions at this point.
    void destroy() noexcept;

    /// Before connect().
    void keep(Descriptor socket) noexcept;
    [[nodiscard]] const Descriptor& socket() const noexcept { return socket_; }

private:
    enum Step : unsigned { connected = 1, attached = 2 };

    void finish(Step step) noexcept;

    Descriptor socket_;
    std::atomic<unsigned> steps_{0};  // Each release pairs with the acquire of whoever comes next.

public:
    Owner<ibv_qp, ibv_destroy_qp> pair;  ///< Goes first, since its events use the socket.
};

}  // namespace ferry::openib
