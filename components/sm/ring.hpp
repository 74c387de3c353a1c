// The writer and the reader of a Ring. Each keeps its position private. Runs on the data path.
//
// A store waits until its cache line has come from the other core, and delays the stores behind it.
// So the writer prefetches its lines for writing at times when it is waiting anyway.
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
        // A string copy (rep movsb) ends at about the time that the header's line arrives.
        if (size > longest_plain_copy) prefetch_line();
        if (!has_cleared_space()) clear_ahead();
        if (has_cleared_space() &&
            (!in_payload_ring_ || payload_ring_has_room(Ring::payload_ring_span(size)))) [[likely]]
            return in_payload_ring_ ? ring_.payload_ring_at(written_.payload_ring) : inline_data();
        starved_at_ = taken_;
        return nullptr;
    }
    /// Outside a burst, the next message starts on a new cache line, so that it fits in one.
    void commit(Tag tag, std::size_t size, std::uint8_t flags) noexcept {
        std::uint32_t stride = SlotHeader::span(in_payload_ring_ ? 0 : size);
        if ((flags & SlotHeader::in_burst) == 0)
            stride += -(written_.word + stride) % Ring::line_words;
        publish_slot({std::uint32_t(size), tag,
                      std::uint8_t(flags | (in_payload_ring_ ? SlotHeader::in_payload_ring : 0)),
                      std::uint16_t(stride)});
        if (in_payload_ring_) {
            const std::uint32_t span = Ring::payload_ring_span(size);
            written_.payload_ring += span;
            to_prefetch_ = span <= longest_plain_copy ? span : 0;
            // A burst has no idle moment, so each message prefetches the room of the third after
            // it.
            if ((flags & SlotHeader::in_burst) != 0 && span <= longest_plain_copy)
                prefetch_payload(2 * span, std::min(span, bytes_prefetched_in_burst));
        }
        if (!has_cleared_space()) clear_ahead();
    }

    /// Whether enough is zeroed for any inline message and for the header after it.
    [[nodiscard]] bool has_cleared_space() const noexcept {
        return cleared_ - written_.word > 2 * Ring::line_words;
    }
    // Given cleared space, these two are a quicker reserve() and commit() for a small message.
    std::byte* inline_data() noexcept {
        return reinterpret_cast<std::byte*>(ring_.word_at(written_.word) + 1);
    }
    void publish_slot(SlotHeader slot) noexcept {
        const std::atomic_ref header(*ring_.word_at(written_.word));
        written_.word += slot.stride;
        header.store(std::bit_cast<std::uint64_t>(slot), std::memory_order_release);
    }

    /// Call only when a send is a few dozen nanoseconds away. The reader polls the next slot's
    /// cache line, and takes it back in about that time.
    void prefetch_line() noexcept { prefetch_for_write(ring_.word_at(written_.word)); }
    /// Call when a reply may be that near. The reply is assumed to be like the last message. If
    /// that used the payload ring, the reader would have the line back before the header was
    /// written.
    void prefetch_for_reply() noexcept {
        if (!in_payload_ring_) prefetch_line();
    }
    /// Call when idle. After a short message in the payload ring, it prefetches room for another.
    void prefetch_payload_ring() noexcept {
        if (to_prefetch_ != 0) prefetch_payload(0, std::exchange(to_prefetch_, 0));
    }

    [[nodiscard]] std::size_t line_number() const noexcept { return Ring::line_of(written_); }
    [[nodiscard]] bool is_starved() const noexcept { return starved_at_.has_value(); }
    /// A reserve has failed, and the reader has freed something since.
    [[nodiscard]] bool has_regained_room() const noexcept {
        return starved_at_ && *starved_at_ != ring_.taken.load(std::memory_order_relaxed);
    }
    /// Like has_regained_room(), but true only once.
    bool regained_room() noexcept {
        if (!has_regained_room()) return false;
        starved_at_.reset();
        return true;
    }

private:
    // Beyond this, glibc's memcpy uses rep movsb on recent x86. That overwrites whole cache lines
    // without reading them first, which a prefetch would do.
    static constexpr std::size_t longest_plain_copy = 2112;
    // More would delay the message that is being sent.
    static constexpr std::uint32_t bytes_prefetched_in_burst = 16 * line;
    // Enough for the next lines to arrive while the messages in these are written.
    static constexpr std::uint32_t words_cleared_at_once = 8 * Ring::line_words;

    static void prefetch_for_write(const void* address) noexcept { __builtin_prefetch(address, 1); }

    void prefetch_payload(std::uint32_t ahead, std::uint32_t size) noexcept {
        if (!payload_ring_has_room(ahead + size)) return;
        for (std::uint32_t at = ahead; at < ahead + size; at += line)
            prefetch_for_write(ring_.payload_ring_at(written_.payload_ring + at));
    }
    void load_reader_position() noexcept { taken_ = ring_.taken.load(std::memory_order_acquire); }
    bool payload_ring_has_room(std::uint32_t size) noexcept {
        const auto fits = [&] {
            return written_.payload_ring + size - taken_.payload_ring <= Ring::payload_ring_size;
        };
        if (!fits()) load_reader_position();
        return fits();
    }
    // Zeroes the lines that the last call prefetched, and prefetches the next.
    [[gnu::noinline]] void clear_ahead() noexcept {
        const auto is_free = [&](std::uint32_t word) {
            return word + Ring::line_words - taken_.word <= Ring::word_count;
        };
        const std::uint32_t end = cleared_ + words_cleared_at_once;
        if (!is_free(end + words_cleared_at_once)) load_reader_position();
        for (; cleared_ != end && is_free(cleared_); cleared_ += Ring::line_words) {
            std::fill_n(ring_.word_at(cleared_), Ring::line_words, 0);
            const std::uint32_t later = cleared_ + words_cleared_at_once;
            if (is_free(later)) prefetch_for_write(ring_.word_at(later));
        }
    }

    Ring& ring_;
    Position written_;
    std::uint32_t cleared_ = Ring::word_count;
    Position taken_;
    bool in_payload_ring_ = false;
    std::uint32_t to_prefetch_ = 0;
    std::optional<Position> starved_at_;  // The reader's position when a reserve last failed.
};

/// A copy of a reader can look ahead without moving the original.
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

    /// The bytes of the next slot. A corrupt size is clamped, so that they stay within the ring.
    [[nodiscard]] Bytes bytes(SlotHeader slot) const noexcept {
        if ((slot.flags & SlotHeader::in_payload_ring) != 0)
            return {ring_.payload_ring_at(taken_.payload_ring),
                    std::min<std::size_t>(slot.size, max_message)};
        return {reinterpret_cast<std::byte*>(next_slot() + 1),
                std::min<std::size_t>(slot.size, SlotHeader::capacity)};
    }
    /// Advances past the slot. Its bytes stay valid until publish().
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
