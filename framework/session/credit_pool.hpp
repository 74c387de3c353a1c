// Bounds the flow-control credit that a worker offers to all its peers together. That bounds the
// messages that it must hold for its handlers, and those that it keeps for replay. Needs the
// worker's lock.
#pragma once

#include <algorithm>

#include "framework/session/frames.hpp"

namespace ferry::session {

class CreditPool {
public:
    explicit CreditPool(std::size_t size) noexcept : left_(std::int64_t(size)) {}

    /// A new session's credit. The first peers, which are usually a rank's neighbours, get the
    /// most. An empty pool is overdrawn by `min_credit`, without which no message could be sent.
    std::size_t take() noexcept {
        const auto credit = std::clamp<std::int64_t>(left_ / shares, min_credit, max_credit);
        left_ -= credit;
        return std::size_t(credit);
    }
    void give_back(std::size_t credit) noexcept { left_ += std::int64_t(credit); }

private:
    // With fewer, the first peers would leave little for the rest.
    static constexpr std::int64_t shares = 16;

    std::int64_t left_;
};

}  // namespace ferry::session
