// The link between two ranks of one host, and the messages on it. On the data path.
#pragma once

#include "note_lane.hpp"

namespace ferry::sm {

class SmChannel final : public Channel {
public:
    SmChannel(Descriptor socket, SharedMemory ours, SharedMemory theirs, PeerMemory peer,
              bool leads) noexcept;

    std::byte* reserve(std::size_t size) noexcept override;
    bool commit(Tag tag, std::size_t size) noexcept override;
    Transfers* transfers() noexcept override { return &notes_; }
    bool poll(Receiver& receiver) noexcept override;
    [[nodiscard]] bool has_messages() const noexcept override;
    Awaits arm(const Receiver& receiver) noexcept override;
    void notice() noexcept override { doorbell_.listen(); }
    [[nodiscard]] int descriptor() const noexcept override { return doorbell_.socket().get(); }
    void close() noexcept override { closing_ = true; }

private:
    using Clock = std::chrono::steady_clock;

    bool is_looking_away() noexcept;
    void deliver_batch(Receiver& receiver) noexcept;
    [[nodiscard]] bool is_next_express(Mark mark) const noexcept;
    void report_end(Receiver& receiver) noexcept;

    SharedMemory our_memory_;
    SharedMemory their_memory_;
    Inbox& ours_ = inbox_in(our_memory_);
    Inbox& theirs_ = inbox_in(their_memory_);
    Doorbell doorbell_;
    RingWriter writer_{theirs_.messages};
    RingReader reader_{ours_.messages};
    ExpressSlot& express_out_;
    const ExpressSlot& express_in_;

    bool reserved_express_ = false;
    alignas(8) decltype(ExpressSlot::bytes) staged_{};
    Clock::time_point look_away_until_{};
    // Laps of the express slots. Ours is free when the peer has taken the lap that we sent.
    bool sent_lap_ = false;
    bool peer_took_lap_ = false;
    bool took_lap_ = false;

    bool closing_ = false;
    unsigned idle_polls_ = 0;
    NoteLane notes_;
};

}  // namespace ferry::sm
