#include "framework/session/replay_window.hpp"

namespace ferry::session {

std::span<iovec> ReplayWindow::gather(std::span<iovec> pieces) const noexcept {
    const Bytes rest = kept_.contents().subspan(written_ - acknowledged_);
    pieces[0] = {const_cast<std::byte*>(rest.data()), rest.size()};
    return pieces.first(1);
}

bool ReplayWindow::acknowledge(Offset received) noexcept {
    if (received > written_) return false;
    if (received <= acknowledged_) return true;  // An ack from before the last resume.
    kept_.consume(received - acknowledged_);
    acknowledged_ = received;
    return true;
}

bool ReplayWindow::resume(Offset received) noexcept {
    if (received < acknowledged_ || !acknowledge(received)) return false;
    written_ = received;
    return true;
}

}  // namespace ferry::session
