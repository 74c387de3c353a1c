// The two ends of a ring. Each keeps its position to itself. On the data path.
#pragma once

#include <optional>

#include "layout.hpp"

namespace ferry::sm {

class RingWriter {
public:
    explicit RingWriter(Ring& ring) noexcept : ring_(ring) {}

    std::byte* reserve(std::size_t size) noexcept {
        in_annex_ = size > Cell::capacity;
        const std::uint32_t end = written_.annex + (in_annex_ ? Ring::span(size) : 0);
        if (!fits(end)) taken_ = ring_.taken.load(std::memory_order_acquire);
        if (!fits(end)) {
            starved_at_ = taken_;
            return nullptr;
        }
        return in_annex_ ? &ring_.annex[written_.annex % Ring::annex_size] : cell().bytes.data();
    }

    void commit(Tag tag, std::size_t size, std::uint8_t flags) noexcept {
        if (in_annex_) {
            written_.annex += Ring::span(size);
            flags |= Mark::in_annex;
        }
        cell().store({std::uint32_t(size), std::uint16_t(written_.cells + 1), tag, flags});
        ++written_.cells;
        // Stores reach other cores in order, each waiting for its line. Lines that are claimed
        // ahead of time cross together.
        if (written_.cells + claim_ahead - taken_.cells < Ring::cell_count) {
            __builtin_prefetch(&ring_.cells[(written_.cells + claim_ahead) % Ring::cell_count], 1);
        }
    }

    [[nodiscard]] std::uint16_t cells_written() const noexcept {
        return std::uint16_t(written_.cells);
    }
    [[nodiscard]] bool is_starved() const noexcept { return starved_at_.has_value(); }
    /// A reserve has failed, and the reader has freed something since.
    [[nodiscard]] bool has_regained_room() const noexcept {
        return starved_at_ && *starved_at_ != ring_.taken.load(std::memory_order_relaxed);
    }
    /// The same, but true only once.
    bool regained_room() noexcept {
        if (!has_regained_room()) return false;
        starved_at_.reset();
        return true;
    }

private:
    static constexpr std::uint32_t claim_ahead = 8;

    Cell& cell() noexcept { return ring_.cells[written_.cells % Ring::cell_count]; }
    [[nodiscard]] bool fits(std::uint32_t annex_end) const noexcept {
        return written_.cells - taken_.cells < Ring::cell_count &&
               annex_end - taken_.annex <= Ring::annex_size;
    }

    Ring& ring_;
    Position written_;
    Position taken_;
    bool in_annex_ = false;
    std::optional<Position> starved_at_;  // What had been taken when a reserve last failed.
};

class RingReader {
public:
    explicit RingReader(Ring& ring) noexcept : ring_(ring) {}

    /// The mark in the next cell, which is a message only if is_next() says so.
    [[nodiscard]] Mark peek() const noexcept { return cell().load(); }
    [[nodiscard]] bool is_next(Mark mark) const noexcept {
        return mark.cells == std::uint16_t(taken_.cells + 1);
    }
    [[nodiscard]] std::uint16_t cells_taken() const noexcept { return std::uint16_t(taken_.cells); }

    /// What the next mark announces. A size that makes no sense is cut, not followed.
    [[nodiscard]] Bytes bytes(Mark mark) const noexcept {
        const Bytes room = (mark.flags & Mark::in_annex) == 0
                               ? Bytes(cell().bytes)
                               : Bytes(&ring_.annex[taken_.annex % Ring::annex_size], max_message);
        return room.first(std::min<std::size_t>(mark.size, room.size()));
    }
    /// Moves on. The bytes stay in place until publish().
    void take(Mark mark) noexcept {
        ++taken_.cells;
        if ((mark.flags & Mark::in_annex) != 0) taken_.annex += Ring::span(mark.size);
    }
    void publish() noexcept { ring_.taken.store(taken_, std::memory_order_release); }

private:
    [[nodiscard]] const Cell& cell() const noexcept {
        return ring_.cells[taken_.cells % Ring::cell_count];
    }

    Ring& ring_;
    Position taken_;
};

}  // namespace ferry::sm
