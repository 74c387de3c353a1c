#include "framework/session/replay_window.hpp"

#include <algorithm>

namespace ferry::session {

bool ReplayWindow::lend(std::size_t ahead, Bytes bytes, Transfers::Lender lender) noexcept try {
    loans_.push_back({end_ + ahead, bytes, lender});
    end_ += bytes.size();
    return true;
} catch (const std::bad_alloc&) {
    return false;
}

bool ReplayWindow::recall(Transfers::Lender lender) noexcept try {
    for (Loan& loan : loans_) {
        if (loan.lender != lender) continue;
        loan.lender = nullptr;
        loan.copy.assign(loan.bytes.begin(), loan.bytes.end());
        loan.bytes = loan.copy;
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
    Bytes kept = kept_.contents();
    for (const Loan& loan : loans_) {
        const std::size_t gap = loan.at - at;
        offer(kept.first(gap));
        kept = kept.subspan(gap);
        offer(loan.bytes);
    }
    offer(kept);
    return pieces.first(count);
}

bool ReplayWindow::acknowledge(Offset received) noexcept {
    if (received > written_) return false;
    if (received <= acknowledged_) return true;  // An ack from before the last resume.
    std::size_t lent = 0;
    for (Loan& loan : loans_) {
        if (loan.at >= received) break;
        const std::size_t size = std::min<std::size_t>(loan.bytes.size(), received - loan.at);
        loan.at += size;
        loan.bytes = loan.bytes.subspan(size);
        lent += size;
    }
    if (lent > 0) std::erase_if(loans_, [](const Loan& loan) { return loan.bytes.empty(); });
    kept_.consume(received - acknowledged_ - lent);
    acknowledged_ = received;
    return true;
}

bool ReplayWindow::resume(Offset received) noexcept {
    if (received < acknowledged_ || !acknowledge(received)) return false;
    written_ = received;
    return true;
}

}  // namespace ferry::session
