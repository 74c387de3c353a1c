// Tells the peer of an event on a link that it has stopped polling. If it still polls its segment,
// a bit in the ready bitmap there is enough. Only a sleeping process needs a byte on the Unix
// socket from wire-up, which also passes descriptors, and whose end means that the peer has gone.
// Runs under the worker's lock.
#pragma once

#include "segment.hpp"

namespace ferry::sm {

class Doorbell {
public:
    Doorbell(Descriptor socket, const Inbox& ours, const Inbox& theirs) noexcept
        : ours_(ours.state().wanted),
          theirs_(theirs.state().wanted),
          their_header_(theirs.header()),
          their_bit_(std::uint64_t{1} << theirs.link_index % 64),
          socket_(std::move(socket)) {}

    /// Call after a store that the peer may be waiting for. It has no fence, which would stall
    /// every send until its store reached the other core. So it can miss a request that is made in
    /// that instant, and the peer checks the link once more some time after a request.
    void notify_if_wanted(Reason reason) noexcept {
        std::atomic_signal_fence(std::memory_order_seq_cst);
        if ((theirs_.load(std::memory_order_relaxed) & reason) != 0) [[unlikely]]
            notify(reason);
    }
    [[gnu::always_inline]] void prefetch_request() const noexcept { __builtin_prefetch(&theirs_); }
    /// Wakes the peer's progress thread, and any of its threads that waits.
    void ring() noexcept;
    [[nodiscard]] bool peer_is_copying() const noexcept {
        return their_header_.is_copying.load(std::memory_order_relaxed);
    }

    /// Asks for a notification of these events. The caller must then check for work once more.
    void request_notify(std::uint32_t reasons) noexcept {
        has_requested_ = true;
        ours_.store(reasons);
    }
    void withdraw_request() noexcept {
        if (!has_requested_) [[likely]]
            return;
        has_requested_ = false;
        ours_.store(0, std::memory_order_relaxed);
    }
    [[nodiscard]] bool has_requested() const noexcept { return has_requested_; }

    /// Reads what has come on the socket.
    void drain_socket() noexcept;
    void fail(int error) noexcept { error_ = error; }
    /// The socket has ended or failed.
    [[nodiscard]] bool has_hung_up() const noexcept { return error_ != 0; }
    /// ECONNRESET for end of file, and otherwise the local error.
    [[nodiscard]] std::error_code error() const noexcept {
        return {error_, std::generic_category()};
    }
    [[nodiscard]] const Descriptor& socket() const noexcept { return socket_; }

    bool send_descriptor(const Descriptor& descriptor) noexcept;
    Descriptor receive_descriptor() noexcept;

private:
    [[gnu::noinline]] void notify(Reason reason) noexcept;

    std::atomic<std::uint32_t>& ours_;
    std::atomic<std::uint32_t>& theirs_;
    SegmentHeader& their_header_;
    std::uint64_t their_bit_;
    Descriptor socket_;
    bool has_requested_ = false;
    int error_ = 0;
    std::vector<Descriptor> passed_;  // Oldest first.
};

}  // namespace ferry::sm
