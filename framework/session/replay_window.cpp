#include "framework/session/replay_window.hpp"

#include <algorithm>

namespace ferry::session {

bool ReplayWindow::append_zero_copy(std::size_t ahead, Bytes bytes,
                                    RmaTransport::RegionId region_id) noexcept try {
    segments_.push_back({end_ + ahead, bytes, region_id});
    end_ += bytes.size();
    return true;
} catch (const std::bad_alloc&) {
    return false;
}

bool ReplayWindow::revoke(RmaTransport::RegionId region_id) noexcept try {
    for (ZeroCopySegment& segment : segments_) {
        if (segment.region_id != region_id) continue;
        segment.region_id = nullptr;
        segment.copy.assign(segment.bytes.begin(), segment.bytes.end());
        segment.bytes = segment.copy;
    }
    return true;
} catch (const std::bad_alloc&) {
    return false;
}

std::span<iovec> ReplayWindow::gather(std::span<iovec> pieces, std::size_t most) const noexcept {
    std::size_t count = 0;
    Offset at = acknowledged_;
    const auto offer = [&](Bytes bytes) {
        const std::size_t written = std::clamp(written_, at, at + bytes.size()) - at;
        at += bytes.size();
        const std::size_t size = std::min(bytes.size() - written, most);
        if (size == 0 || count == pieces.size()) return;
        pieces[count++] = {const_cast<std::byte*>(bytes.data()) + written, size};
        most -= size;
    };
    Bytes copied = copied_.contents();
    for (const ZeroCopySegment& segment : segments_) {
        const std::size_t gap = segment.at - at;
        offer(copied.first(gap));
        copied = copied.subspan(gap);
        offer(segment.bytes);
    }
    offer(copied);
    return pieces.first(count);
}

bool ReplayWindow::acknowledge(Offset received) noexcept {
    if (received > written_) return false;
    if (received <= acknowledged_) return true;  // An ack from before the last resume.
    std::size_t zero_copy_size = 0;
    for (ZeroCopySegment& segment : segments_) {
        if (segment.at >= received) break;
        const std::size_t size = std::min<std::size_t>(segment.bytes.size(), received - segment.at);
        segment.at += size;
        segment.bytes = segment.bytes.subspan(size);
        zero_copy_size += size;
    }
    if (zero_copy_size > 0)
        std::erase_if(segments_,
                      [](const ZeroCopySegment& segment) { return segment.bytes.empty(); });
    copied_.consume(received - acknowledged_ - zero_copy_size);
    acknowledged_ = received;
    return true;
}

bool ReplayWindow::resume(Offset received) noexcept {
    if (received < acknowledged_ || !acknowledge(received)) return false;
    written_ = received;
    return true;
}

}  // namespace ferry::session
