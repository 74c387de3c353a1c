// The two ends of a ring. Each keeps its position to itself. On the data path.
//
// A store waits until its line has been taken from the other core, and holds up the stores behind
// it. So the writer claims its lines ahead of time, when the crossing costs nothing.
#pragma once

#include <algorithm>
#include <optional>

#include "layout.hpp"

namespace ferry::sm {

class RingWriter {
public:
    explicit RingWriter(Ring& ring) noexcept : ring_(ring) {}

    std::byte* reserve(std::size_t size) noexcept {
        in_payload_ring_ = size > SlotHeader::capacity;
        if (size > longest_plain_copy) prefetch_line();  // A string copy ends as that line arrives.
        if (!has_cleared_space()) clear_ahead();
        if (has_cleared_space() &&
            (!in_payload_ring_ || payload_ring_has_room(Ring::payload_ring_span(size)))) [[likely]]
            return in_payload_ring_ ? ring_.payload_ring_at(written_.payload_ring) : behind_slot();
        starved_at_ = taken_;
        return nullptr;
    }
    /// Outside a burst, the next message starts on a new line, so that it is all in one.
    void commit(Tag tag, std::size_t size, std::uint8_t flags) noexcept {
        std::uint32_t stride = SlotHeader::span(in_payload_ring_ ? 0 : size);
        if ((flags & SlotHeader::in_burst) == 0)
            stride += -(written_.word + stride) % Ring::line_words;
        announce({std::uint32_t(size), tag,
                  std::uint8_t(flags | (in_payload_ring_ ? SlotHeader::in_payload_ring : 0)),
                  std::uint16_t(stride)});
        if (in_payload_ring_) {
            const std::uint32_t span = Ring::payload_ring_span(size);
            written_.payload_ring += span;
            to_prefetch_ = worth_prefetching_after(span);
            claimed_ = 0;
            if ((flags & SlotHeader::in_burst) != 0 && span <= longest_plain_copy)
                prefetch_for_burst(span);
        }
        if (!has_cleared_space()) clear_ahead();
    }

    /// Enough is clear for any message, and for the mark after it.
    [[nodiscard]] bool has_cleared_space() const noexcept {
        return cleared_ - written_.word > 2 * Ring::line_words;
    }
    // With runway, these two do for a small message what reserve() and commit() do.
    std::byte* behind_slot() noexcept {
        return reinterpret_cast<std::byte*>(ring_.word_at(written_.word) + 1);
    }
    void announce(SlotHeader slot) noexcept {
        const std::atomic_ref place(*ring_.word_at(written_.word));
        written_.word += slot.stride;
        place.store(std::bit_cast<std::uint64_t>(slot), std::memory_order_release);
    }

    /// When a send may be a few dozen nanoseconds away. The reader polls this line, and takes it
    /// back in about that time.
    void prefetch_line() noexcept { take_piece(ring_.word_at(written_.word)); }
    /// When an answer may be as near. It is taken to be like the last message, and if that was in
    /// the annex, the reader would have the line back long before the mark was written.
    void expect_answer() noexcept {
        if (!in_payload_ring_) prefetch_line();
    }
    /// When there is nothing to do: claims a little more of the annex, after a message there.
    void prefetch_payload_ring() noexcept {
        if (claimed_ >= to_prefetch_) [[likely]]
            return;
        if (!payload_ring_has_room(to_prefetch_)) return void(to_prefetch_ = 0);
        const std::uint32_t end = std::min(to_prefetch_, claimed_ + bytes_prefetched_at_once);
        for (; claimed_ < end; claimed_ += line)
            take_piece(ring_.payload_ring_at(written_.payload_ring + claimed_));
    }

    [[nodiscard]] std::size_t line_number() const noexcept { return Ring::line_of(written_); }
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
    // Fewer would be too late for the reader, and more would keep the poll from its answer.
    static constexpr std::uint32_t bytes_prefetched_at_once = 256 * line;
    // Beyond this, glibc uses a string copy on recent x86. That takes whole lines without fetching
    // them, which a claim would do.
    static constexpr std::size_t longest_plain_copy = 2112;
    // More would keep the message in hand waiting.
    static constexpr std::uint32_t bytes_prefetched_in_burst = 16 * line;
    // On Intel's processors, the reader gets lines from this core's second-level cache much faster
    // than from its first. So after a message this long, enough is claimed to push it out of there.
    static constexpr std::size_t least_pushed_out = std::size_t{6} * 1024;
    static constexpr std::uint32_t first_level_cache = 64 * 1024;
    // Enough for the next lines to cross while the messages in these are written.
    static constexpr std::uint32_t words_cleared_at_once = 8 * Ring::line_words;

    static void take_piece(const void* address) noexcept { __builtin_prefetch(address, 1); }

    // Ahead of a string copy, a claim saves time on Intel's processors, and costs more on AMD's.
    static std::uint32_t worth_prefetching_after(std::uint32_t span) noexcept {
        if (span <= longest_plain_copy) return span;
#ifdef __x86_64__
        if (__builtin_cpu_is("intel")) return span >= least_pushed_out ? first_level_cache : span;
#endif
        return 0;
    }
    // A burst has no idle moment. So each message claims the place of the third after it.
    void prefetch_for_burst(std::uint32_t span) noexcept {
        const std::uint32_t end = 2 * span + std::min(span, bytes_prefetched_in_burst);
        if (!payload_ring_has_room(end)) return;
        for (std::uint32_t at = 2 * span; at < end; at += line)
            take_piece(ring_.payload_ring_at(written_.payload_ring + at));
    }
    void look_at_reader() noexcept {
        taken_ = ring_.taken.load(std::memory_order_acquire);
    }
    bool payload_ring_has_room(std::uint32_t size) noexcept {
        const auto fits = [&] {
            return written_.payload_ring + size - taken_.payload_ring <= Ring::payload_ring_size;
        };
        if (!fits()) look_at_reader();
        return fits();
    }
    // Clears lines that were claimed the last time, and claims the next.
    [[gnu::noinline]] void clear_ahead() noexcept {
        const auto is_free = [&](std::uint32_t word) {
            return word + Ring::line_words - taken_.word <= Ring::word_count;
        };
        const std::uint32_t end = cleared_ + words_cleared_at_once;
        if (!is_free(end + words_cleared_at_once)) look_at_reader();
        for (; cleared_ != end && is_free(cleared_); cleared_ += Ring::line_words) {
            std::fill_n(ring_.word_at(cleared_), Ring::line_words, 0);
            const std::uint32_t later = cleared_ + words_cleared_at_once;
            if (is_free(later)) take_piece(ring_.word_at(later));
        }
    }

    Ring& ring_;
    Position written_;
    std::uint32_t cleared_ = Ring::word_count;
    Position taken_;
    bool in_payload_ring_ = false;
    std::uint32_t to_prefetch_ = 0;
    std::uint32_t claimed_ = 0;
    std::optional<Position> starved_at_;  // What had been taken when a reserve last failed.
};

/// A copy looks ahead without moving the original.
class RingReader {
public:
    explicit RingReader(Ring& ring) noexcept : ring_(ring) {}

    [[nodiscard]] std::uint64_t* next_slot() const noexcept { return ring_.word_at(taken_.word); }
    [[nodiscard]] SlotHeader peek() const noexcept {
        return std::bit_cast<SlotHeader>(
            std::atomic_ref(*next_slot()).load(std::memory_order_acquire));
    }
    [[nodiscard]] bool has_next() const noexcept { return bool(peek()); }
    [[nodiscard]] std::size_t line_number() const noexcept { return Ring::line_of(taken_); }

    /// What the next mark announces. A size that makes no sense is cut, not followed.
    [[nodiscard]] Bytes bytes(SlotHeader slot) const noexcept {
        if ((slot.flags & SlotHeader::in_payload_ring) != 0)
            return {ring_.payload_ring_at(taken_.payload_ring),
                    std::min<std::size_t>(slot.size, max_message)};
        return {reinterpret_cast<std::byte*>(next_slot() + 1),
                std::min<std::size_t>(slot.size, SlotHeader::capacity)};
    }
    /// Moves on. The bytes stay in place until publish().
    void take(SlotHeader slot) noexcept {
        taken_.word += slot.stride;
        if ((slot.flags & SlotHeader::in_payload_ring) != 0)
            taken_.payload_ring += Ring::payload_ring_span(slot.size);
    }
    void publish() noexcept { ring_.taken.store(taken_, std::memory_order_release); }

private:
    Ring& ring_;
    Position taken_;
};

}  // namespace ferry::sm
