#include "framework/session/replay_window.hpp"

#include <algorithm>

namespace ferry::session {

bool ReplayWindow::append_by_reference(std::size_t ahead, Bytes bytes,
                                       RmaTransport::RegionId region_id, bool is_zero_copy) noexcept
    try {
    references_.push_back({end_ + ahead, bytes, region_id, is_zero_copy});
    end_ += bytes.size();
    return true;
} catch (const std::bad_alloc&) {
    return false;
}

bool ReplayWindow::stop_using(RmaTransport::RegionId region_id) noexcept try {
    for (Reference& reference : references_) {
        if (reference.region_id != region_id) continue;
        reference.region_id = nullptr;
        reference.is_zero_copy = false;
        reference.copy.assign(reference.bytes.begin(), reference.bytes.end());
        reference.bytes = reference.copy;
    }
    return true;
} catch (const std::bad_alloc&) {
    return false;
}

bool ReplayWindow::has_zero_copy_in_flight(RmaTransport::RegionId region_id) const noexcept {
    return std::ranges::any_of(references_, [&](const Reference& reference) {
        return reference.is_zero_copy && reference.at < written_ &&
               (region_id == nullptr || reference.region_id == region_id);
    });
}

ReplayWindow::Gathered ReplayWindow::gather(std::span<iovec> pieces,
                                            std::size_t most) const noexcept {
    std::size_t count = 0;
    Offset at = acknowledged_;
    const auto offer = [&](Bytes bytes) {
        const std::size_t written = std::clamp(written_, at, at + bytes.size()) - at;
        at += bytes.size();
        const std::size_t size = std::min(bytes.size() - written, most);
        if (size == 0 || count == pieces.size()) return false;
        pieces[count++] = {const_cast<std::byte*>(bytes.data()) + written, size};
        most -= size;
        return true;
    };
    Bytes copied = copied_.contents();
    for (const Reference& reference : references_) {
        const std::size_t gap = reference.at - at;
        offer(copied.first(gap));
        copied = copied.subspan(gap);
        if (offer(reference.bytes) && reference.is_zero_copy) return {pieces.first(count), true};
    }
    offer(copied);
    return {pieces.first(count)};
}

bool ReplayWindow::acknowledge(Offset received) noexcept {
    if (received > written_) return false;
    if (received <= acknowledged_) return true;  // An ack from before the last resume.
    std::size_t referenced_size = 0;
    for (Reference& reference : references_) {
        if (reference.at >= received) break;
        const std::size_t size =
            std::min<std::size_t>(reference.bytes.size(), received - reference.at);
        reference.at += size;
        reference.bytes = reference.bytes.subspan(size);
        referenced_size += size;
    }
    if (referenced_size > 0)
        std::erase_if(references_,
                      [](const Reference& reference) { return reference.bytes.empty(); });
    copied_.consume(received - acknowledged_ - referenced_size);
    acknowledged_ = received;
    return true;
}

bool ReplayWindow::resume(Offset received) noexcept {
    if (received < acknowledged_ || !acknowledge(received)) return false;
    written_ = received;
    return true;
}

}  // namespace ferry::session
