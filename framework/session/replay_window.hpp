// The bytes that the peer has not yet acknowledged, kept for replay after a reconnect. Small frames
// are copied into a buffer, where they coalesce into one write. Large payloads are kept as
// references to the caller's memory. It does no I/O. Needs the worker's lock.
#pragma once

#include <sys/uio.h>

#include <ferry/component.hpp>
#include <vector>

#include "framework/session/byte_queue.hpp"
#include "framework/session/frames.hpp"

namespace ferry::session {

/// acknowledged() <= written <= end(), always.
class ReplayWindow {
public:
    std::byte* reserve(std::size_t size) noexcept { return copied_.reserve(size); }
    /// Inserts a reference after `ahead` reserved bytes. False if memory has run out.
    [[nodiscard]] bool append_by_reference(std::size_t ahead, Bytes bytes,
                                           RmaTransport::RegionId region_id,
                                           bool is_zero_copy) noexcept;
    void commit(std::size_t size) noexcept {
        copied_.commit(size);
        end_ += size;
    }
    /// Replaces the region's references with copies. False if memory has run out.
    [[nodiscard]] bool stop_using(RmaTransport::RegionId region_id) noexcept;

    [[nodiscard]] Offset acknowledged() const noexcept { return acknowledged_; }
    [[nodiscard]] Offset end() const noexcept { return end_; }
    [[nodiscard]] std::size_t unwritten() const noexcept { return end_ - written_; }

    /// Whether the kernel may still read the memory of that region, or with null of any.
    [[nodiscard]] bool has_zero_copy_in_flight(RmaTransport::RegionId region_id) const noexcept;

    struct Gathered {
        std::span<iovec> pieces;
        bool ends_in_zero_copy = false;  ///< Only the last piece can be.
    };
    /// Points the first of `pieces` at the next bytes to write, up to `most`.
    [[nodiscard]] Gathered gather(std::span<iovec> pieces, std::size_t most) const noexcept;
    void wrote(std::size_t size) noexcept { written_ += size; }

    /// Frees what the peer has received. False if it claims bytes that were never written.
    [[nodiscard]] bool acknowledge(Offset received) noexcept;
    /// For a new stream: writing continues from what the peer has received. False if that is more
    /// than was written, or less than it had acknowledged.
    [[nodiscard]] bool resume(Offset received) noexcept;

    [[nodiscard]] std::size_t capacity() const noexcept { return copied_.capacity(); }
    void trim() noexcept { copied_.trim(); }

private:
    struct Reference {
        Offset at;
        Bytes bytes;
        RmaTransport::RegionId region_id;
        bool is_zero_copy;
        std::vector<std::byte> copy{};  // What `bytes` refers to after stop_using().
    };

    ByteQueue copied_;
    std::vector<Reference> references_;  // In order. Copied bytes fill the gaps.
    Offset acknowledged_ = 0;
    Offset written_ = 0;
    Offset end_ = 0;
};

}  // namespace ferry::session
