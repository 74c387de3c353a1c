// A mapped segment, this rank's or a peer's, and where each link's parts lie in it. Any thread.
//
// Messages and RMA packets each have a half, with a block pool and then every link's ring. Pages
// cost memory only once they are written, so a job with no RMA pays nothing for the second half.
#pragma once

#include "block_pool.hpp"

namespace ferry::sm {

struct Segment {
    static std::size_t size(const Geometry& geometry) noexcept {
        return halves_at(geometry) + 2 * half_size(geometry) +
               std::size_t{geometry.links} * geometry.ring_lines() * sizeof(CmaTransfer);
    }
    static std::size_t halves_at(const Geometry& geometry) noexcept {
        return sizeof(SegmentHeader) + geometry.links * sizeof(LinkState);
    }
    static std::size_t half_size(const Geometry& geometry) noexcept {
        return BlockPool::size(geometry) + geometry.links * Ring::size(geometry);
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
    enum Half : unsigned { messages, rma_packets };

    [[nodiscard]] SegmentHeader& header() const noexcept { return segment->header(); }
    [[nodiscard]] LinkState& state() const noexcept {
        return reinterpret_cast<LinkState*>(segment->at(sizeof(SegmentHeader)))[link];
    }
    [[nodiscard]] BlockPool pool(Half half) const noexcept {
        return {segment->at(offset_of(half)), segment->geometry, link};
    }
    [[nodiscard]] Ring ring(Half half) const noexcept {
        const Geometry& geometry = segment->geometry;
        return {
            segment->at(offset_of(half) + BlockPool::size(geometry) + link * Ring::size(geometry)),
            geometry};
    }
    /// One for each cache line of the ring for RMA packets.
    [[nodiscard]] CmaTransfer* cma_transfers() const noexcept {
        return reinterpret_cast<CmaTransfer*>(segment->at(offset_of(2))) +
               std::size_t{link} * segment->geometry.ring_lines();
    }
    [[nodiscard]] std::size_t offset_of(unsigned half) const noexcept {
        return Segment::halves_at(segment->geometry) + half * Segment::half_size(segment->geometry);
    }

    /// Call before dropping the socket of an unclosed link, so that the peer does not report a
    /// death.
    void mark_abandoned() const noexcept {
        Departure expected = Departure::unknown;
        if (segment) state().departure.compare_exchange_strong(expected, Departure::abandoned);
    }

    std::shared_ptr<Segment> segment{};
    std::uint32_t link = 0;
};

}  // namespace ferry::sm
