// Messages between two ranks of one host. The Unix socket from wire-up stays open: a byte on it is
// the bell that wakes a rank that has stopped polling, and its end is the peer's. On the data path.
#pragma once

#include "ring.hpp"
#include "shared_inbox.hpp"

namespace ferry::sm {

class SmChannel final : public Channel {
public:
    SmChannel(Descriptor socket, SharedInbox ours, SharedInbox theirs, bool leads) noexcept;

    std::byte* reserve(std::size_t size) noexcept override;
    bool commit(Tag tag, std::size_t size) noexcept override;
    bool poll(Receiver& receiver) noexcept override;
    [[nodiscard]] bool has_messages() const noexcept override;
    Awaits arm(const Receiver& receiver) noexcept override;
    void notice() noexcept override;
    [[nodiscard]] int descriptor() const noexcept override { return socket_.get(); }
    void close() noexcept override;

private:
    using Clock = std::chrono::steady_clock;
    enum class State { open, closed, hung_up };

    bool is_looking_away() noexcept;
    bool deliver_batch(Receiver& receiver) noexcept;
    [[nodiscard]] bool is_next_express(Mark mark) const noexcept;
    void ring_if_asleep(std::uint32_t reason) noexcept;
    void ring_again_if_missed() noexcept;

    Descriptor socket_;
    SharedInbox ours_;
    SharedInbox theirs_;
    RingWriter writer_;
    RingReader reader_;
    ExpressSlot& express_out_;
    const ExpressSlot& express_in_;

    bool reserved_express_ = false;
    alignas(8) decltype(ExpressSlot::bytes) staged_{};
    Clock::time_point look_away_until_{};
    // Laps of the express slots. Ours is free when the peer has taken the lap that we sent.
    bool sent_lap_ = false;
    bool peer_took_lap_ = false;
    bool took_lap_ = false;

    State state_ = State::open;
    bool armed_ = false;
    std::uint32_t unfenced_ = 0;  // Reasons to ring that were checked without a fence.
    unsigned idle_polls_ = 0;
};

}  // namespace ferry::sm
