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
        in_annex_ = size > Mark::capacity;
        if (size > longest_plain_copy) claim_line();  // A string copy ends as that line arrives.
        if (!has_runway()) clear_ahead();
        if (has_runway() && (!in_annex_ || annex_has_room(Ring::annex_span(size)))) [[likely]]
            return in_annex_ ? ring_.annex_at(written_.annex) : behind_mark();
        starved_at_ = taken_;
        return nullptr;
    }
    /// Outside a burst, the next message starts on a new line, so that it is all in one.
    void commit(Tag tag, std::size_t size, std::uint8_t flags) noexcept {
        std::uint32_t stride = Mark::span(in_annex_ ? 0 : size);
        if ((flags & Mark::in_burst) == 0) stride += -(written_.word + stride) % Ring::line_words;
        announce({std::uint32_t(size), tag, std::uint8_t(flags | (in_annex_ ? Mark::in_annex : 0)),
                  std::uint16_t(stride)});
        if (in_annex_) {
            const std::uint32_t span = Ring::annex_span(size);
            written_.annex += span;
            to_claim_ = worth_claiming_after(span);
            claimed_ = 0;
            if ((flags & Mark::in_burst) != 0 && span <= longest_plain_copy) claim_for_burst(span);
        }
        if (!has_runway()) clear_ahead();
    }

    /// Enough is clear for any message, and for the mark after it.
    [[nodiscard]] bool has_runway() const noexcept {
        return cleared_ - written_.word > 2 * Ring::line_words;
    }
    // With runway, these two do for a small message what reserve() and commit() do.
    std::byte* behind_mark() noexcept {
        return reinterpret_cast<std::byte*>(ring_.word_at(written_.word) + 1);
    }
    void announce(Mark mark) noexcept {
        const std::atomic_ref place(*ring_.word_at(written_.word));
        written_.word += mark.stride;
        place.store(std::bit_cast<std::uint64_t>(mark), std::memory_order_release);
    }

    /// When a send may be a few dozen nanoseconds away. The reader polls this line, and takes it
    /// back in about that time.
    void claim_line() noexcept { claim(ring_.word_at(written_.word)); }
    /// When an answer may be as near. It is taken to be like the last message, and if that was in
    /// the annex, the reader would have the line back long before the mark was written.
    void expect_answer() noexcept {
        if (!in_annex_) claim_line();
    }
    /// When there is nothing to do: claims a little more of the annex, after a message there.
    void claim_annex() noexcept {
        if (claimed_ >= to_claim_) [[likely]]
            return;
        if (!annex_has_room(to_claim_)) return void(to_claim_ = 0);
        const std::uint32_t end = std::min(to_claim_, claimed_ + bytes_claimed_at_once);
        for (; claimed_ < end; claimed_ += line) claim(ring_.annex_at(written_.annex + claimed_));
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
    static constexpr std::uint32_t bytes_claimed_at_once = 256 * line;
    // Beyond this, glibc uses a string copy on recent x86. That takes whole lines without fetching
    // them, which a claim would do.
    static constexpr std::size_t longest_plain_copy = 2112;
    // More would keep the message in hand waiting.
    static constexpr std::uint32_t bytes_claimed_in_burst = 16 * line;
    // On Intel's processors, the reader gets lines from this core's second-level cache much faster
    // than from its first. So after a message this long, enough is claimed to push it out of there.
    static constexpr std::size_t least_pushed_out = std::size_t{6} * 1024;
    static constexpr std::uint32_t first_level_cache = 64 * 1024;
    // Enough for the next lines to cross while the messages in these are written.
    static constexpr std::uint32_t words_cleared_at_once = 8 * Ring::line_words;

    static void claim(const void* address) noexcept { __builtin_prefetch(address, 1); }

    // Ahead of a string copy, a claim saves time on Intel's processors, and costs more on AMD's.
    static std::uint32_t worth_claiming_after(std::uint32_t span) noexcept {
        if (span <= longest_plain_copy) return span;
#ifdef __x86_64__
        if (__builtin_cpu_is("intel")) return span >= least_pushed_out ? first_level_cache : span;
#endif
        return 0;
    }
    // A burst has no idle moment. So each message claims the place of the third after it.
    void claim_for_burst(std::uint32_t span) noexcept {
        const std::uint32_t end = 2 * span + std::min(span, bytes_claimed_in_burst);
        if (!annex_has_room(end)) return;
        for (std::uint32_t at = 2 * span; at < end; at += line)
            claim(ring_.annex_at(written_.annex + at));
    }
    void look_at_reader() noexcept {
        taken_ = ring_.taken.load(std::memory_order_acquire);
    }
    bool annex_has_room(std::uint32_t size) noexcept {
        const auto fits = [&] { return written_.annex + size - taken_.annex <= Ring::annex_size; };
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
            if (is_free(later)) claim(ring_.word_at(later));
        }
    }

    Ring& ring_;
    Position written_;
    std::uint32_t cleared_ = Ring::word_count;
    Position taken_;
    bool in_annex_ = false;
    std::uint32_t to_claim_ = 0;
    std::uint32_t claimed_ = 0;
    std::optional<Position> starved_at_;  // What had been taken when a reserve last failed.
};

/// A copy looks ahead without moving the original.
class RingReader {
public:
    explicit RingReader(Ring& ring) noexcept : ring_(ring) {}

    [[nodiscard]] std::uint64_t* next_mark() const noexcept { return ring_.word_at(taken_.word); }
    [[nodiscard]] Mark peek() const noexcept {
        return std::bit_cast<Mark>(std::atomic_ref(*next_mark()).load(std::memory_order_acquire));
    }
    [[nodiscard]] bool has_next() const noexcept { return bool(peek()); }
    [[nodiscard]] std::size_t line_number() const noexcept { return Ring::line_of(taken_); }

    /// What the next mark announces. A size that makes no sense is cut, not followed.
    [[nodiscard]] Bytes bytes(Mark mark) const noexcept {
        if ((mark.flags & Mark::in_annex) != 0)
            return {ring_.annex_at(taken_.annex), std::min<std::size_t>(mark.size, max_message)};
        return {reinterpret_cast<std::byte*>(next_mark() + 1),
                std::min<std::size_t>(mark.size, Mark::capacity)};
    }
    /// Moves on. The bytes stay in place until publish().
    void take(Mark mark) noexcept {
        taken_.word += mark.stride;
        if ((mark.flags & Mark::in_annex) != 0) taken_.annex += Ring::annex_span(mark.size);
    }
    void publish() noexcept { ring_.taken.store(taken_, std::memory_order_release); }

private:
    Ring& ring_;
    Position taken_;
};

}  // namespace ferry::sm
