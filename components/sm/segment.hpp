// A mapped segment, this rank's or a peer's, and where each link's parts lie in it. Any thread.
//
// Messages and RMA packets each have a half, with a block pool and then every link's ring. Pages
// cost memory only once they are used, so a job with no RMA pays nothing for the second half.
#pragma once

#include "block_pool.hpp"

namespace ferry::sm {

struct Segment {
    static std::size_t size(const Geometry& geometry) noexcept {
        return sizeof(SegmentHeader) + 2 * half_size(geometry) +
               std::size_t{geometry.links} * geometry.ring_lines() * sizeof(CmaTransfer);
    }
    /// A link's state is just before its ring for messages, so that a send touches fewer pages.
    static std::size_t link_size(const Geometry& geometry) noexcept {
        return sizeof(LinkState) + Ring::size(geometry);
    }
    static std::size_t half_size(const Geometry& geometry) noexcept {
        return BlockPool::size(geometry) + geometry.links * link_size(geometry);
    }

    [[nodiscard]] std::byte* at(std::size_t offset) const noexcept {
        return &memory.bytes()[offset];
    }
    [[nodiscard]] SegmentHeader& header() const noexcept {
        return *reinterpret_cast<SegmentHeader*>(at(0));
    }

    Geometry geometry{};
    SharedMemory memory{};
};

/// One link's parts of the segment of the rank that receives through them.
struct Inbox {
    enum RingKind : unsigned { messages, rma_packets };

    [[nodiscard]] SegmentHeader& header() const noexcept { return segment->header(); }
    [[nodiscard]] LinkState& state() const noexcept {
        return *reinterpret_cast<LinkState*>(link_at(messages));
    }
    [[nodiscard]] BlockPool pool(RingKind kind) const noexcept {
        return {segment->at(offset_of(kind)), segment->geometry, link_index};
    }
    [[nodiscard]] Ring ring(RingKind kind) const noexcept {
        return {link_at(kind) + sizeof(LinkState), segment->geometry};
    }
    /// One for each cache line of the ring for RMA packets.
    [[nodiscard]] CmaTransfer* cma_transfers() const noexcept {
        return reinterpret_cast<CmaTransfer*>(segment->at(offset_of(2))) +
               std::size_t{link_index} * segment->geometry.ring_lines();
    }
    [[nodiscard]] std::byte* link_at(RingKind kind) const noexcept {
        const Geometry& geometry = segment->geometry;
        return segment->at(offset_of(kind) + BlockPool::size(geometry) +
                           link_index * Segment::link_size(geometry));
    }
    [[nodiscard]] std::size_t offset_of(unsigned kind) const noexcept {
        return sizeof(SegmentHeader) + kind * Segment::half_size(segment->geometry);
    }

    /// Maps the pages that the link's first small messages would each fault on.
    void prefault() const noexcept {
        constexpr std::size_t page = 4096;
        const std::size_t size = std::min(Segment::link_size(segment->geometry), 5 * page);
        for (std::size_t at = 0; at < size + page; at += page) {
            auto* word =
                reinterpret_cast<std::uint64_t*>(link_at(messages) + std::min(at, size - line));
            (void)std::atomic_ref(*word).load(std::memory_order_relaxed);
        }
    }

    /// Call before dropping the socket of an unclosed link, so that the peer does not report a
    /// death.
    void mark_abandoned() const noexcept {
        CloseStatus expected = CloseStatus::unknown;
        if (segment) state().close_status.compare_exchange_strong(expected, CloseStatus::abandoned);
    }

    std::shared_ptr<Segment> segment{};
    std::uint32_t link_index = 0;
};

}  // namespace ferry::sm
