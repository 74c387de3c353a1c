#include "framework/session/mover.hpp"

#include "framework/session/frames.hpp"

namespace ferry::session {
namespace {

// After so many, it may be the moves that break the link, and notes would do better.
constexpr unsigned most_strandings = 5;

}  // namespace

Rdma::Started Mover::start(const core::Operation& operation, Rdma& link) noexcept {
    if (strandings_ >= most_strandings) return Rdma::Started::cannot;
    if (stranded_ || chunks_.full()) return Rdma::Started::no_room;
    const std::uint64_t at = operation.issued;
    const std::uint64_t size = std::min<std::uint64_t>(operation.order.length - at, largest_chunk);
    const Rdma::Started started = link.start({direction_of(operation.order),
                                              {operation.local + at, size},
                                              operation.remote->address + at,
                                              operation.remote->token});
    if (started == Rdma::Started::yes) chunks_.push(origin_.cut(size));
    return started;
}

bool Mover::collect(Rdma& link) noexcept {
    const std::size_t before = chunks_.popped();
    while (!stranded_ && !is_idle()) {
        const std::optional<Status> result = link.finished();
        if (!result) break;
        origin_.conclude(chunks_.pop(), *result);
        strandings_ = 0;
    }
    return chunks_.popped() != before;
}

// Once an operation has been refused, no more of it is sent.
void Mover::reorder(Ledger& ledger, Outlet& outlet) noexcept {
    for (; stranded_; stranded_ = !is_idle()) {
        const Ledger::Chunk& chunk = chunks_.front();
        if (const Status status = chunk.operation->status; status < 0) {
            origin_.conclude(chunks_.pop(), status);
        } else if (Origin::order(chunk, ledger, outlet)) {
            chunks_.pop();
        } else {
            return;
        }
    }
}

void Mover::fail(Status status) noexcept {
    while (!is_idle()) origin_.conclude(chunks_.pop(), status);
}

}  // namespace ferry::session
