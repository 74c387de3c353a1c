#include "framework/session/mover.hpp"

#include <algorithm>

#include "framework/session/frames.hpp"

namespace ferry::session {
namespace {

// After so many, it may be the moves that break the link, and notes would do better.
constexpr unsigned most_strandings = 5;

}  // namespace

Rdma::Started Mover::start(const core::Operation& operation, Rdma& link) noexcept {
    if (strandings_ >= most_strandings) return Rdma::Started::cannot;
    if (stranded_on_ || moves_.full()) return Rdma::Started::no_room;
    const std::uint64_t at = operation.issued;
    const std::uint64_t size = std::min<std::uint64_t>(operation.order.length - at, largest_chunk);
    const Rdma::Mark mark = link.mark();
    const Rdma::Started started = link.start({direction_of(operation.order),
                                              {operation.local + at, size},
                                              operation.remote->address + at,
                                              operation.remote->token});
    if (started == Rdma::Started::yes) moves_.push({origin_.cut(size), mark});
    return started;
}

bool Mover::collect(Rdma& link) noexcept {
    const std::size_t before = moves_.popped();
    while (!stranded_on_ && !is_idle()) {
        const std::optional<Status> result = link.finished();
        if (!result) break;
        origin_.conclude(moves_.pop().chunk, *result);
        strandings_ = 0;
    }
    return moves_.popped() != before;
}

void Mover::strand(std::uint64_t link, Rdma::Mark end) noexcept {
    if (is_idle() || stranded_on_) return;
    ++strandings_;
    stranded_on_ = link;
    end_ = end;
}

// A device that claims more than was sent does not know, and to believe it would lose bytes.
void Mover::hear(const Receipt& receipt) noexcept {
    if (receipt.link != stranded_on_) return;
    receipt_ = receipt;
    if (std::int32_t(end_ - Rdma::Mark(receipt.mark)) < 0) receipt_->is_known = 0;
}

// Once an operation has been refused, no more of it is sent.
void Mover::reorder(Ledger& ledger, Outlet& outlet) noexcept {
    if (!receipt_) return;
    for (; !is_idle(); moves_.pop()) {
        Ledger::Chunk rest = moves_.front().chunk;
        const std::uint64_t done = landed(moves_.front());
        rest.at += done;
        rest.size -= done;
        if (rest.size == 0 || rest.operation->status < 0) {
            origin_.conclude(rest, FERRY_DONE);
        } else if (!Origin::order(rest, ledger, outlet)) {
            return;
        }
    }
    stranded_on_.reset();
    receipt_.reset();
}

void Mover::fail(Status status) noexcept {
    while (!is_idle()) {
        const Move move = moves_.pop();
        origin_.conclude(move.chunk, landed(move) == move.chunk.size ? FERRY_DONE : status);
    }
}

// A get is simply asked for again.
std::uint64_t Mover::landed(const Move& move) const noexcept {
    if (!receipt_ || receipt_->is_known == 0 || move.chunk.direction == Transfers::Direction::in)
        return 0;
    const auto ahead = std::int32_t(Rdma::Mark(receipt_->mark) - move.mark);
    return std::min(std::uint64_t(std::max(ahead, 0)), move.chunk.size);
}

}  // namespace ferry::session
