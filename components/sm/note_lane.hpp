// The ring for one-sided operations. A small payload is copied in and out again, in chunks that the
// two ranks work on at once. A large one may be lent instead, and then both copy their share of it
// just once. On the data path.
#pragma once

#include "doorbell.hpp"
#include "loans.hpp"
#include "ring.hpp"

namespace ferry::sm {

class NoteLane final : public Transfers {
public:
    /// The most that is copied through the ring at a time. Up to here two copies are quicker than
    /// a loan's system calls, and much quicker if the bytes have just been written.
    static constexpr std::size_t copied_chunk = std::size_t{32} * 1024;

    NoteLane(Inbox& ours, Inbox& theirs, Doorbell& doorbell, PeerMemory peer) noexcept;

    [[nodiscard]] std::size_t chunk(Direction direction,
                                    std::size_t remaining) const noexcept override;
    [[nodiscard]] std::size_t rival_chunk() const noexcept override { return copied_chunk; }
    void expect() noexcept override { writer_.claim_line(); }
    Sent post(Bytes note, Bytes payload, Lender lender) noexcept override;
    bool recall(Lender lender, Bytes memory) noexcept override;
    bool pass(const Descriptor& descriptor) noexcept override { return doorbell_.pass(descriptor); }
    Descriptor take_passed() noexcept override { return doorbell_.take_passed(); }

    bool recall_all() noexcept override;
    [[nodiscard]] const char* limitation() const noexcept { return peer_.limitation(); }

    /// Whether a note has been posted since the last call.
    bool take_has_posted() noexcept { return std::exchange(has_posted_, false); }
    /// The next note has been waited for, outside poll().
    void note_wait() noexcept { was_quiet_ = true; }
    /// True if anything moved.
    bool poll(Receiver& receiver) noexcept {
        const bool quiet = is_quiet();
        const bool was_quiet = std::exchange(was_quiet_, quiet);
        return !quiet && work(receiver, was_quiet);
    }
    [[nodiscard]] bool is_quiet() const noexcept {
        return !reader_.has_next() && lent_.empty() && !writer_.is_starved();
    }
    [[nodiscard]] std::uint64_t* next_mark() const noexcept { return reader_.next_mark(); }
    [[nodiscard]] bool has_work() const noexcept;
    [[nodiscard]] bool is_starved() const noexcept { return writer_.is_starved(); }

private:
    template <typename Lent, typename Borrowed>
    bool take_back(Lent is_lent, Borrowed is_borrowed) noexcept;
    [[gnu::noinline]] bool work(Receiver& receiver, bool was_quiet) noexcept;
    void receive(Mark mark, Receiver& receiver) noexcept;
    void place_loans(std::uint8_t note_size, Receiver& receiver) noexcept;
    bool copy_first_loan() noexcept;
    bool help() noexcept;
    void forget_finished() noexcept;

    RingReader reader_;
    RingWriter writer_;
    Inbox& ours_;
    Inbox& theirs_;
    Doorbell& doorbell_;
    bool has_posted_ = false;
    bool was_quiet_ = false;
    PeerMemory peer_;
    Loans lent_{Loans::Role::lender, peer_};
    Loans borrowed_{Loans::Role::borrower, peer_};  // Those of the reader's next notes.
};

}  // namespace ferry::sm
