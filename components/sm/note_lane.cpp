#include "note_lane.hpp"

#include <algorithm>
#include <cstring>

namespace ferry::sm {
namespace {

// One poll copies all the loans that have places, at most. So this bounds how long it takes.
constexpr std::size_t largest_loan = std::size_t{4} << 20;
constexpr unsigned most_notes_per_poll = 32;

bool is_lent(Mark mark) noexcept {
    return (mark.flags & Mark::lent) != 0;
}

// A note's tag is its length.
Bytes note_in(Bytes bytes, Mark mark) noexcept {
    return bytes.first(std::min<std::size_t>(mark.tag, bytes.size()));
}

}  // namespace

NoteLane::NoteLane(Inbox& ours, Inbox& theirs, Doorbell& doorbell, PeerMemory peer) noexcept
    : reader_(ours.notes),
      writer_(theirs.notes),
      ours_(ours),
      theirs_(theirs),
      doorbell_(doorbell),
      peer_(peer) {}

std::size_t NoteLane::chunk(Direction direction, std::size_t remaining) const noexcept {
    if (remaining <= copied_chunk) return remaining;
    const Inbox& receiver = direction == Direction::out ? theirs_ : ours_;
    return receiver.borrows.load(std::memory_order_relaxed) ? std::min(remaining, largest_loan)
                                                            : copied_chunk;
}

Sent NoteLane::post(Bytes note, Bytes payload, Lender lender) noexcept {
    const bool lends = payload.size() > copied_chunk;
    const std::size_t size = note.size() + (lends ? 0 : payload.size());
    std::byte* room = writer_.reserve(size);
    if (room == nullptr) return Sent::no_room;
    std::memcpy(room, note.data(), note.size());
    if (lends) {
        forget_finished();  // The line's earlier loan among them, since the reader has left it.
        lent_.lend(theirs_.loans[writer_.line_number()], payload, lender);
    } else {
        copy_bytes(payload, room + note.size());
    }
    writer_.commit(Tag(note.size()), size, lends ? Mark::lent : 0);
    has_posted_ = true;
    doorbell_.ring_if_asleep(Inbox::for_note);
    return Sent::yes;
}

bool NoteLane::recall(Lender lender, Bytes memory) noexcept {
    return take_back([&](const Loans::Open& open) { return open.lender == lender; },
                     [&](const Loans::Open& open) { return overlap(open.local, memory); });
}

bool NoteLane::recall_all() noexcept {
    const auto all = [](const Loans::Open& /*open*/) { return true; };
    return take_back(all, all);
}

// What has a place is copied, not spoilt: it may belong to another region over the same memory.
template <typename Lent, typename Borrowed>
bool NoteLane::take_back(Lent is_lent, Borrowed is_borrowed) noexcept {
    bool settled = true;
    forget_finished();
    for (std::size_t i = 0; i < lent_.size(); ++i) {
        if (!is_lent(lent_[i])) continue;
        lent_[i].spoil();
        doorbell_.ring_if_asleep(Inbox::for_note);
        settled &= lent_[i].is_finished();
    }
    for (std::size_t i = 0; i < borrowed_.size(); ++i) {
        if (!is_borrowed(borrowed_[i])) continue;
        while (borrowed_[i].has_unclaimed() && borrowed_.copy()) {
        }
        settled &= borrowed_[i].is_finished();
    }
    if (!settled) doorbell_.listen();
    return settled || doorbell_.has_hung_up();
}

bool NoteLane::has_work() const noexcept {
    if (writer_.has_regained_room()) return true;
    if (borrowed_.empty()) return reader_.has_next();
    return borrowed_[0].is_finished() || borrowed_[0].has_unclaimed();
}

bool NoteLane::work(Receiver& receiver, bool was_quiet) noexcept {
    bool moved = writer_.regained_room();
    bool has_copied = false;
    // As with messages, the first after a wait is likely to be alone.
    for (unsigned left = was_quiet ? 1 : most_notes_per_poll; left > 0; --left) {
        const Mark mark = reader_.peek();
        if (!mark) break;
        if (is_lent(mark)) {
            if (!has_copied && (borrowed_.empty() || !borrowed_[0].is_finished())) {
                place_loans(mark.tag, receiver);
                moved |= has_copied = copy_first_loan();
            }
            if (borrowed_.empty() || !borrowed_[0].is_finished()) break;
        }
        receive(mark, receiver);
        reader_.take(mark);
        reader_.publish();
        doorbell_.ring_if_asleep(Inbox::for_room);
        moved = true;
    }
    // While the application is away, the core is its own, and the peer finishes alone.
    if (!lent_.empty() && receiver.takes_messages()) moved |= help();
    return moved;
}

void NoteLane::receive(Mark mark, Receiver& receiver) noexcept {
    const Bytes bytes = reader_.bytes(mark);
    const Bytes note = note_in(bytes, mark);
    const Bytes payload = bytes.subspan(note.size());
    bool intact = true;
    if (is_lent(mark)) {
        intact = !borrowed_[0].loan->spoilt.load(std::memory_order_relaxed);
        borrowed_.pop();
    } else if (std::byte* place =
                   payload.empty() ? nullptr : receiver.place(note, payload.size(), 0)) {
        copy_bytes(payload, place);
    }
    receiver.placed(note, intact);
}

// Finds places for the loans of the next notes, as far as those are alike.
void NoteLane::place_loans(std::uint8_t note_size, Receiver& receiver) noexcept {
    RingReader scout = reader_;
    for (std::size_t ahead = 0, bytes = 0; ahead < Loans::most_placed && bytes < largest_loan;
         ++ahead) {
        const Mark mark = scout.peek();
        if (!is_lent(mark) || mark.tag != note_size) return;
        if (ahead == borrowed_.size()) {
            Loan& loan = ours_.loans[scout.line_number()];
            const std::size_t size = loan.size;
            borrowed_.borrow(loan, receiver.place(note_in(scout.bytes(mark), mark), size, ahead),
                             size);
        }
        bytes += borrowed_[ahead].local.size();
        scout.take(mark);
    }
}

bool NoteLane::copy_first_loan() noexcept {
    bool copied = false;
    while (borrowed_[0].has_unclaimed() && borrowed_.copy()) copied = true;
    if (copied && !peer_.is_usable()) ours_.borrows.store(false, std::memory_order_relaxed);
    return copied;
}

bool NoteLane::help() noexcept {
    const bool copied = peer_.is_usable() && lent_.copy();
    copied ? doorbell_.ring_if_asleep(Inbox::for_note) : forget_finished();
    return copied;
}

void NoteLane::forget_finished() noexcept {
    while (!lent_.empty() && lent_[0].is_finished()) lent_.pop();
}

}  // namespace ferry::sm
