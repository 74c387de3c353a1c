// The writer and the reader of a Ring. Each keeps its position private. Runs under the worker's
// lock.
//
// A store waits until its cache line has come from the other core, and delays the stores behind it.
// So the writer prefetches its lines for writing at times when it is waiting anyway.
#pragma once

#include <algorithm>
#include <optional>

#include "segment.hpp"

namespace ferry::sm {

class RingWriter {
public:
    RingWriter(const Inbox& inbox, Inbox::RingKind kind) noexcept
        : ring_(inbox.ring(kind)),
          pool_(inbox.pool(kind)),
          close_status_(inbox.state().close_status) {}

    /// `may_claim()` is asked before a block is claimed. If it refuses, the reader must move later.
    template <typename Condition>
    std::byte* reserve(std::size_t size, Condition may_claim) noexcept {
        in_payload_ring_ = size > SlotHeader::capacity;
        // A string copy (rep movsb) ends at about the time that the header's line arrives.
        if (size > longest_plain_copy) prefetch_line();
        if (!has_cleared_space()) clear_ahead();
        if (size > ring_.longest && has_cleared_space()) [[unlikely]]
            return reserve_block(size, may_claim);
        if (has_cleared_space() &&
            (!in_payload_ring_ || payload_ring_has_room(Ring::payload_span(size)))) [[likely]]
            return in_payload_ring_ ? ring_.payload_at(written_.payload_ring) : inline_data();
        starved_at_ = read_position_;
        return nullptr;
    }
    void commit(Tag tag, std::size_t size, std::uint8_t flags) noexcept {
        const bool in_block = std::exchange(in_block_, false);
        if (in_block) flags |= SlotHeader::in_block;
        if (in_payload_ring_) flags |= SlotHeader::in_payload_ring;
        const std::size_t inline_size = in_payload_ring_ ? 0 : in_block ? 1 : size;
        publish(ring_.word_at(written_.word),
                {std::uint32_t(size), tag, flags, stride(inline_size, flags)});
        if (in_payload_ring_) {
            const std::uint32_t span = Ring::payload_span(size);
            written_.payload_ring += span;
            to_prefetch_ = span <= longest_plain_copy ? span : 0;
            // A burst has no idle moment, so each message prefetches room for a later one.
            if ((flags & SlotHeader::in_burst) != 0 && span <= longest_plain_copy)
                prefetch_payload(2 * span, std::min(span, bytes_prefetched_in_burst));
        }
        if (!has_cleared_space()) clear_ahead();
    }

    /// Whether so many messages of this size fit the ring now.
    bool has_room_for(std::uint32_t messages, std::size_t size) noexcept {
        // A slot takes up to a line, and has_cleared_space() needs three more from the last one on.
        const std::uint32_t end = written_.word + (messages + 1 + 3) * Ring::line_words;
        if (end - read_position_.word > ring_.word_count) load_reader_position();
        return size <= ring_.longest && end - read_position_.word <= ring_.word_count &&
               payload_ring_has_room(messages * Ring::payload_span(size));
    }
    /// Whether enough is zeroed for any inline message and for the header after it.
    [[nodiscard]] bool has_cleared_space() const noexcept {
        return cleared_ - written_.word > 2 * Ring::line_words;
    }
    /// A quicker reserve() and commit() for at most few_bytes, given cleared space. Nothing comes
    /// between its stores to the slot, since the reader may take the line away after any of them.
    void write_inline(Tag tag, Bytes header, Bytes payload, std::uint8_t flags) noexcept {
        const std::size_t size = header.size() + payload.size();
        const SlotHeader slot{std::uint32_t(size), tag, flags, stride(size, flags)};
        std::uint64_t* word = ring_.word_at(written_.word);
        auto* room = reinterpret_cast<std::byte*>(word + 1);
        copy_few_bytes(header, room);
        copy_few_bytes(payload, room + header.size());
        publish(word, slot);
        if ((flags & SlotHeader::in_burst) != 0) return;
        in_payload_ring_ = false;
        if (!has_cleared_space()) clear_ahead();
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

    [[nodiscard]] std::size_t line_number() const noexcept { return ring_.line_of(written_); }
    [[nodiscard]] bool is_starved() const noexcept { return starved_at_.has_value(); }
    [[nodiscard]] bool awaits_block() const noexcept { return awaited_block_ > 0; }
    /// A reserve has failed, and the reader has freed something since.
    [[nodiscard]] bool has_regained_room() const noexcept {
        if (!starved_at_) return false;
        return *starved_at_ != ring_.read_position.load(std::memory_order_relaxed) ||
               (awaits_block() && pool_.has_room(awaited_block_));
    }
    /// Like has_regained_room(), but true only once.
    bool regained_room() noexcept {
        if (!has_regained_room()) return false;
        starved_at_.reset();
        awaited_block_ = 0;
        return true;
    }
    /// The reader has left the link, so it will never free this end's blocks.
    void free_blocks() noexcept { pool_.free_all(); }

private:
    // Beyond this, glibc's memcpy uses rep movsb on recent x86. That overwrites whole cache lines
    // without reading them first, which a prefetch would do.
    static constexpr std::size_t longest_plain_copy = 2112;
    // More would delay the message that is being sent.
    static constexpr std::uint32_t bytes_prefetched_in_burst = 16 * line;
    // Enough for the next lines to arrive while the messages in these are written.
    static constexpr std::uint32_t words_cleared_at_once = 8 * Ring::line_words;

    // Without the asm, GCC may take a function that only prefetches for pure, and drop its call.
    static void prefetch_for_write(const void* address) noexcept {
        __builtin_prefetch(address, 1);
        asm volatile("");
    }

    std::byte* inline_data() noexcept {
        return reinterpret_cast<std::byte*>(ring_.word_at(written_.word) + 1);
    }
    // Outside a burst, the next message starts on a new cache line, so that it fits in one.
    [[nodiscard]] std::uint16_t stride(std::size_t size, std::uint8_t flags) const noexcept {
        const std::uint32_t span = SlotHeader::span(size);
        const bool pads = (flags & SlotHeader::in_burst) == 0;
        return std::uint16_t(span + (pads ? -(written_.word + span) % Ring::line_words : 0));
    }
    // NOLINTNEXTLINE(readability-non-const-parameter): the atomic_ref writes to it.
    void publish(std::uint64_t* word, SlotHeader slot) noexcept {
        std::atomic_ref(*word).store(std::bit_cast<std::uint64_t>(slot), std::memory_order_release);
        written_.word += slot.stride;
    }
    // A reader that has left frees no more blocks, so none is claimed then.
    template <typename Condition>
    [[gnu::noinline]] std::byte* reserve_block(std::size_t size, Condition may_claim) noexcept {
        in_payload_ring_ = false;
        const bool claims =
            close_status_.load(std::memory_order_relaxed) == CloseStatus::unknown && may_claim();
        if (const auto block = claims ? pool_.claim(size) : std::nullopt) {
            in_block_ = true;
            std::memcpy(inline_data(), &*block, sizeof *block);
            return pool_.bytes(*block).data();
        }
        starved_at_ = read_position_;  // From before the refusal, so that no later move is missed.
        load_reader_position();
        awaited_block_ = claims ? size : 0;
        return nullptr;
    }
    void prefetch_payload(std::uint32_t ahead, std::uint32_t size) noexcept {
        if (!payload_ring_has_room(ahead + size)) return;
        for (std::uint32_t at = ahead; at < ahead + size; at += line)
            prefetch_for_write(ring_.payload_at(written_.payload_ring + at));
    }
    void load_reader_position() noexcept {
        read_position_ = ring_.read_position.load(std::memory_order_acquire);
    }
    bool payload_ring_has_room(std::uint32_t size) noexcept {
        const auto fits = [&] {
            return written_.payload_ring + size - read_position_.payload_ring <= ring_.payload_size;
        };
        if (!fits()) load_reader_position();
        return fits();
    }
    // Zeroes the lines that the last call prefetched, and prefetches the next.
    [[gnu::noinline]] void clear_ahead() noexcept {
        const auto is_free = [&](std::uint32_t word) {
            return word + Ring::line_words - read_position_.word <= ring_.word_count;
        };
        const std::uint32_t end = cleared_ + words_cleared_at_once;
        if (!is_free(end + words_cleared_at_once)) load_reader_position();
        for (; cleared_ != end && is_free(cleared_); cleared_ += Ring::line_words) {
            std::fill_n(ring_.word_at(cleared_), Ring::line_words, 0);
            const std::uint32_t later = cleared_ + words_cleared_at_once;
            if (is_free(later)) prefetch_for_write(ring_.word_at(later));
        }
    }

    Ring ring_;
    Position written_;
    std::uint32_t cleared_ = ring_.word_count;
    Position read_position_;
    bool in_payload_ring_ = false;
    bool in_block_ = false;
    std::uint32_t to_prefetch_ = 0;
    std::optional<Position> starved_at_;  // The reader's position when a reserve last failed.
    std::size_t awaited_block_ = 0;       // The size that it was for, if no block was free.
    BlockPool pool_;
    const std::atomic<CloseStatus>& close_status_;
};

/// A copy of a reader can look ahead without moving the original.
class RingReader {
public:
    RingReader(const Inbox& inbox, Inbox::RingKind kind) noexcept
        : ring_(inbox.ring(kind)), pool_(inbox.pool(kind)) {}

    [[nodiscard]] std::uint64_t* next_slot() const noexcept {
        return ring_.word_at(read_position_.word);
    }
    [[nodiscard]] SlotHeader peek() const noexcept {
        return std::bit_cast<SlotHeader>(
            std::atomic_ref(*next_slot()).load(std::memory_order_acquire));
    }
    [[nodiscard]] bool has_next() const noexcept { return bool(peek()); }
    /// For a message that has arrived, while others are still to be handled first.
    [[gnu::always_inline]] void prefetch_payload() const noexcept {
        __builtin_prefetch(ring_.word_at(read_position_.word + Ring::line_words));
        __builtin_prefetch(&ring_.read_position, 1);
        if ((peek().flags & SlotHeader::in_payload_ring) == 0) return;
        __builtin_prefetch(ring_.payload_at(read_position_.payload_ring));
        __builtin_prefetch(ring_.payload_at(read_position_.payload_ring) + line);
    }
    [[nodiscard]] std::size_t line_number() const noexcept { return ring_.line_of(read_position_); }

    /// The bytes of the next slot. A corrupt size is clamped, so that they stay within the ring.
    [[nodiscard]] Bytes bytes(SlotHeader slot) const noexcept {
        if ((slot.flags & SlotHeader::in_payload_ring) != 0)
            return {ring_.payload_at(read_position_.payload_ring),
                    std::min(slot.size, ring_.longest)};
        if ((slot.flags & SlotHeader::in_block) != 0) [[unlikely]] {
            const Bytes room = pool_.bytes(next_block());
            return room.first(std::min<std::size_t>(slot.size, room.size()));
        }
        return {reinterpret_cast<std::byte*>(next_slot() + 1),
                std::min<std::size_t>(slot.size, SlotHeader::capacity)};
    }
    /// Advances past the slot, whose bytes must not be used any more.
    void take(SlotHeader slot) noexcept {
        if ((slot.flags & SlotHeader::in_block) != 0) [[unlikely]] {
            pool_.free(next_block());
            has_freed_block_ = true;
        }
        read_position_.word += slot.stride;
        if ((slot.flags & SlotHeader::in_payload_ring) != 0)
            read_position_.payload_ring += Ring::payload_span(slot.size);
    }
    void publish() noexcept {
        ring_.read_position.store(read_position_, std::memory_order_release);
    }
    /// Whether a block has been freed since the last call.
    bool test_and_clear_freed_block() noexcept {
        return has_freed_block_ && std::exchange(has_freed_block_, false);
    }
    /// Frees the blocks of a link that is ending. A writer that lives may still be filling one.
    void discard(bool writer_is_gone) noexcept {
        if (writer_is_gone) return pool_.free_all();
        for (std::uint32_t slots = 0; slots < ring_.word_count && has_next(); ++slots) take(peek());
    }

private:
    [[nodiscard]] BlockPool::Block next_block() const noexcept {
        BlockPool::Block block = 0;
        std::memcpy(&block, next_slot() + 1, sizeof block);
        return block;
    }

    Ring ring_;
    Position read_position_;
    bool has_freed_block_ = false;
    BlockPool pool_;
};

}  // namespace ferry::sm
