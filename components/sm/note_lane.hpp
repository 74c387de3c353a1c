// The ring for one-sided operations. A small payload is copied in and out again, in chunks that the
// two ranks work on at once. A large one is lent, and both copy their share of it just once.
// On the data path.
#pragma once

#include "doorbell.hpp"
#include "peer_memory.hpp"
#include "ring.hpp"

namespace ferry::sm {

class NoteLane final : public Transfers {
public:
    /// What is copied through the ring at a time. Smaller chunks start the reader sooner, and cost
    /// more notes.
    static constexpr std::size_t copied_chunk = std::size_t{32} * 1024;

    NoteLane(Inbox& ours, Inbox& theirs, Doorbell& doorbell, PeerMemory peer) noexcept;

    [[nodiscard]] std::size_t chunk(Direction direction,
                                    std::size_t remaining) const noexcept override;
    Posted post(Bytes note, Bytes payload, Lender lender) noexcept override;
    bool recall(Lender lender, Bytes memory) noexcept override;
    bool pass(const Descriptor& descriptor) noexcept override { return doorbell_.pass(descriptor); }
    Descriptor take_passed() noexcept override { return doorbell_.take_passed(); }

    bool recall_all() noexcept;

    /// True if anything moved.
    bool poll(Receiver& receiver) noexcept {
        const bool quiet =
            !reader_.is_next(reader_.peek()) && lent_.none_open() && !writer_.is_starved();
        return !quiet && work(receiver);
    }
    [[nodiscard]] bool has_work() const noexcept;
    [[nodiscard]] bool is_starved() const noexcept { return writer_.is_starved(); }

private:
    // The cells, from `oldest` up to `end`, that may hold loans of ours that are not finished.
    struct Lent {
        [[nodiscard]] bool none_open() const noexcept { return oldest == end; }

        std::uint16_t oldest = 0;
        std::uint16_t end = 0;
        std::array<Bytes, Ring::cell_count> payloads{};
        std::array<Lender, Ring::cell_count> lenders{};
    };

    bool take_back(std::optional<Lender> lender, bool place_too) noexcept;
    bool work(Receiver& receiver) noexcept;
    bool receive(Mark mark, Receiver& receiver) noexcept;
    bool borrow(Bytes note, Receiver& receiver) noexcept;
    bool help() noexcept;
    void forget_finished() noexcept;
    [[nodiscard]] Loan& next_borrowed() const noexcept {
        return ours_.loans[reader_.cells_taken() % Ring::cell_count];
    }

    RingReader reader_;
    RingWriter writer_;
    Inbox& ours_;
    Inbox& theirs_;
    Doorbell& doorbell_;
    PeerMemory peer_;
    std::optional<Bytes> borrowing_;  // The place of a loan that waits for the peer's last piece.
    Lent lent_;
};

}  // namespace ferry::sm
