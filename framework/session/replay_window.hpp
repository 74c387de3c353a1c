// The bytes that the peer has not yet acknowledged: small frames by copy, in a buffer where they
// also gather into one write, and large payloads by reference. It does no I/O.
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
    std::byte* reserve(std::size_t size) noexcept { return kept_.reserve(size); }
    /// Puts `bytes` after the first `ahead` of those reserved. False if memory has run out.
    [[nodiscard]] bool append_zero_copy(std::size_t ahead, Bytes bytes,
                                        RmaTransport::RegionId region_id) noexcept;
    void commit(std::size_t size) noexcept {
        kept_.commit(size);
        end_ += size;
    }
    /// Takes copies of the lender's loans. False if memory has run out.
    [[nodiscard]] bool revoke(RmaTransport::RegionId region_id) noexcept;

    [[nodiscard]] Offset acknowledged() const noexcept { return acknowledged_; }
    [[nodiscard]] Offset end() const noexcept { return end_; }
    [[nodiscard]] std::size_t unwritten() const noexcept { return end_ - written_; }

    /// Points the first of `pieces` at the next bytes to write, up to `most`, and returns those.
    [[nodiscard]] std::span<iovec> gather(std::span<iovec> pieces, std::size_t most) const noexcept;
    void wrote(std::size_t size) noexcept { written_ += size; }

    /// False if the peer claims bytes that were never written, or disowns some that it had.
    [[nodiscard]] bool acknowledge(Offset received) noexcept;
    /// For a new link: writing goes on from what the peer has.
    [[nodiscard]] bool resume(Offset received) noexcept;

    void trim() noexcept { kept_.trim(); }

private:
    struct ZeroCopySegment {
        Offset at;
        Bytes bytes;
        RmaTransport::RegionId region_id;
        std::vector<std::byte> copy{};  // What `bytes` refers to, once it has been recalled.
    };

    ByteQueue kept_;
    std::vector<ZeroCopySegment> segments_;  // In order. The kept bytes fill the gaps between them.
    Offset acknowledged_ = 0;
    Offset written_ = 0;
    Offset end_ = 0;
};

}  // namespace ferry::session
