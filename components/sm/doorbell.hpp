// The Unix socket from wire-up, which stays open. A byte on it wakes a rank that has stopped
// polling, and may carry a descriptor. End of file means the peer has gone. Runs on the data path.
#pragma once

#include "layout.hpp"

namespace ferry::sm {

class Doorbell {
public:
    Doorbell(Descriptor socket, Segment& ours, Segment& theirs) noexcept
        : socket_(std::move(socket)), ours_(ours.asleep), theirs_(theirs.asleep) {}

    /// Call after a store that the peer may be waiting for. It has no fence, which would stall
    /// every send until its store reached the other core. So it can miss a peer that is just
    /// falling asleep.
    void ring_if_asleep(std::uint32_t reason) noexcept {
        if ((theirs_.load(std::memory_order_relaxed) & reason) == 0) [[likely]] {
            if ((unfenced_ & reason) == 0) unfenced_ |= reason;
        } else {
            ring();
        }
    }
    /// Repeats that check behind a fence. Call it once this side is idle or stops polling.
    void ring_if_missed() noexcept;

    /// Asks to be woken for these reasons. The caller must then check for work once more.
    void sleep(std::uint32_t reasons) noexcept;
    void wake() noexcept {
        if (!sleeping_) [[likely]]
            return;
        sleeping_ = false;
        ours_.store(0, std::memory_order_relaxed);
    }

    /// Reads what has come on the socket.
    void listen() noexcept;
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
    [[gnu::cold, gnu::noinline]] void ring() noexcept;

    Descriptor socket_;
    std::atomic<std::uint32_t>& ours_;
    std::atomic<std::uint32_t>& theirs_;
    std::uint32_t unfenced_ = 0;
    bool sleeping_ = false;
    int error_ = 0;
    std::vector<Descriptor> passed_;  // Oldest first.
};

}  // namespace ferry::sm
