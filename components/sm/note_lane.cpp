#include "note_lane.hpp"

#include <algorithm>
#include <cstring>

namespace ferry::sm {
namespace {

// One loan is copied within one poll, so this bounds how long a poll takes.
constexpr std::size_t largest_loan = std::size_t{4} << 20;
// A piece costs about a microsecond besides its bytes. Smaller ones even out the two ranks' shares.
constexpr std::size_t largest_piece = std::size_t{512} * 1024;
constexpr std::size_t page = 4096;
constexpr unsigned most_notes_per_poll = 32;

enum class End { front, back };

// Returns the piece's place in the payload.
std::optional<std::size_t> claim(Loan& loan, End end) noexcept {
    Loan::Unclaimed before = loan.unclaimed.load(std::memory_order_relaxed);
    while (before.front < before.back) {
        Loan::Unclaimed after = before;
        const std::size_t piece = end == End::front ? after.front++ : --after.back;
        if (loan.unclaimed.compare_exchange_weak(before, after, std::memory_order_relaxed))
            return piece * loan.piece;
    }
    return std::nullopt;
}

void finish_piece(Loan& loan, bool copied) noexcept {
    if (!copied) loan.spoilt.store(true, std::memory_order_relaxed);
    loan.unfinished.fetch_sub(1, std::memory_order_release);
}

// A piece that the other side has claimed is left for it to finish.
void spoil(Loan& loan) noexcept {
    while (claim(loan, End::back)) finish_piece(loan, false);
}

bool is_finished(const Loan& loan) noexcept {
    return loan.unfinished.load(std::memory_order_acquire) == 0;
}

// Cut to the payload, since the loan is in memory that the peer can write.
template <typename Span>
Span piece_of(Span payload, std::size_t at, const Loan& loan) noexcept {
    at = std::min(at, payload.size());
    return payload.subspan(at, std::min<std::size_t>(loan.piece, payload.size() - at));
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
    const Inbox& receiver = direction == Direction::out ? theirs_ : ours_;
    const std::size_t least_loan = receiver.least_loan.load(std::memory_order_relaxed);
    return std::min(remaining,
                    least_loan != 0 && remaining >= least_loan ? largest_loan : copied_chunk);
}

Transfers::Posted NoteLane::post(Bytes note, Bytes payload, Lender lender) noexcept {
    const bool lends = payload.size() > copied_chunk;
    const std::size_t size = note.size() + (lends ? 0 : payload.size());
    std::byte* room = writer_.reserve(size);
    if (room == nullptr) return Posted::no_room;
    forget_finished();  // The cell's earlier loan among them, since the reader has left it.

    std::memcpy(room, note.data(), note.size());
    const std::uint16_t cell = writer_.cells_written();
    lent_.payloads[cell % Ring::cell_count] = lends ? payload : Bytes();
    if (lends) {
        lent_.lenders[cell % Ring::cell_count] = lender;
        const std::size_t half = (payload.size() + 2 * page - 1) / (2 * page) * page;
        const std::size_t piece = std::min(half, largest_piece);
        const auto pieces = std::uint16_t((payload.size() + piece - 1) / piece);
        Loan& loan = theirs_.loans[cell % Ring::cell_count];
        loan.source = reinterpret_cast<std::uintptr_t>(payload.data());
        loan.size = std::uint32_t(payload.size());
        loan.piece = std::uint32_t(piece);
        loan.destination.store(0, std::memory_order_relaxed);
        loan.unclaimed.store({0, pieces}, std::memory_order_relaxed);
        loan.unfinished.store(pieces, std::memory_order_relaxed);
        loan.spoilt.store(false, std::memory_order_relaxed);
        if (lent_.none_open()) lent_.oldest = cell;
        lent_.end = std::uint16_t(cell + 1);
    } else if (!payload.empty()) {
        std::memcpy(room + note.size(), payload.data(), payload.size());
    }
    writer_.commit(Tag(note.size()), size, lends ? Mark::lent : 0);
    doorbell_.ring_if_asleep(Inbox::for_note);
    return Posted::sent;
}

bool NoteLane::recall(Lender lender, Bytes memory) noexcept {
    return take_back(lender, borrowing_ && overlap(*borrowing_, memory));
}

bool NoteLane::recall_all() noexcept {
    return take_back(std::nullopt, borrowing_.has_value());
}

// With no lender, it takes back every loan.
bool NoteLane::take_back(std::optional<Lender> lender, bool place_too) noexcept {
    bool settled = !place_too || is_finished(next_borrowed());
    for (std::uint16_t cell = lent_.oldest; cell != lent_.end; ++cell) {
        const Bytes payload = lent_.payloads[cell % Ring::cell_count];
        if (payload.empty() || (lender && *lender != lent_.lenders[cell % Ring::cell_count]))
            continue;
        Loan& loan = theirs_.loans[cell % Ring::cell_count];
        spoil(loan);
        doorbell_.ring_if_asleep(Inbox::for_note);
        settled &= is_finished(loan);
    }
    if (!settled) doorbell_.listen();
    return settled || doorbell_.has_hung_up();
}

bool NoteLane::has_work() const noexcept {
    if (writer_.has_regained_room()) return true;
    return borrowing_ ? is_finished(next_borrowed()) : reader_.is_next(reader_.peek());
}

bool NoteLane::work(Receiver& receiver) noexcept {
    bool moved = writer_.regained_room();
    for (unsigned count = 0; count < most_notes_per_poll; ++count) {
        const Mark mark = reader_.peek();
        if (!reader_.is_next(mark) || !receive(mark, receiver)) break;
        reader_.take(mark);
        reader_.publish();
        doorbell_.ring_if_asleep(Inbox::for_room);
        moved = true;
        if ((mark.flags & Mark::lent) != 0) break;
    }
    // While the application is away, the core is its own, and the peer finishes alone.
    if (receiver.takes_messages()) moved |= help();
    return moved;
}

// False if the note has to wait for the peer.
bool NoteLane::receive(Mark mark, Receiver& receiver) noexcept {
    const Bytes bytes = reader_.bytes(mark);
    const Bytes note = bytes.first(std::min<std::size_t>(mark.tag, bytes.size()));
    if ((mark.flags & Mark::lent) != 0) return borrow(note, receiver);
    const Bytes payload = bytes.subspan(note.size());
    if (std::byte* place = payload.empty() ? nullptr : receiver.place(note, payload.size())) {
        std::memcpy(place, payload.data(), payload.size());
    }
    receiver.placed(note, true);
    return true;
}

bool NoteLane::borrow(Bytes note, Receiver& receiver) noexcept {
    Loan& loan = next_borrowed();
    if (!borrowing_) {
        const std::size_t size = loan.size;
        std::byte* place = receiver.place(note, size);
        const std::span<std::byte> into(place, place == nullptr ? 0 : size);
        borrowing_ = into;
        if (place == nullptr) spoil(loan);
        loan.destination.store(reinterpret_cast<std::uintptr_t>(place), std::memory_order_release);
        while (const auto at = claim(loan, End::front)) {
            finish_piece(loan, peer_.read(loan.source + *at, piece_of(into, *at, loan)));
        }
        if (!peer_.is_usable()) ours_.least_loan.store(0, std::memory_order_relaxed);
    }
    if (!is_finished(loan)) return false;
    borrowing_.reset();
    receiver.placed(note, !loan.spoilt.load(std::memory_order_relaxed));
    return true;
}

bool NoteLane::help() noexcept {
    forget_finished();
    if (lent_.none_open() || !peer_.is_usable()) return false;
    Loan& loan = theirs_.loans[lent_.oldest % Ring::cell_count];
    const std::uint64_t destination = loan.destination.load(std::memory_order_acquire);
    const auto at = destination == 0 ? std::nullopt : claim(loan, End::back);
    if (!at) return false;
    const Bytes payload = lent_.payloads[lent_.oldest % Ring::cell_count];
    finish_piece(loan, peer_.write(piece_of(payload, *at, loan), destination + *at));
    doorbell_.ring_if_asleep(Inbox::for_note);
    return true;
}

void NoteLane::forget_finished() noexcept {
    for (; !lent_.none_open(); ++lent_.oldest) {
        const std::size_t cell = lent_.oldest % Ring::cell_count;
        if (!lent_.payloads[cell].empty() && !is_finished(theirs_.loans[cell])) return;
    }
}

}  // namespace ferry::sm
