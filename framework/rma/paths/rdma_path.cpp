#include "framework/rma/paths/rdma_path.hpp"

#include <algorithm>

#include "framework/session/frames.hpp"

namespace ferry::rma {
namespace {

// After so many breaks in a row, RDMA itself may be the cause, so packets are used instead.
constexpr unsigned interruptions_before_back_off = 5;
// The pause doubles with each further one, to 64 s. A try that fails stalls the peer's traffic for
// about a second; a longer pause would leave a link that has recovered slow for longer.
constexpr std::chrono::seconds first_rdma_pause{1};
constexpr std::chrono::seconds longest_rdma_pause{64};

}  // namespace

bool RdmaPath::is_backing_off() const noexcept {
    return interruptions_ >= interruptions_before_back_off;
}

const char* RdmaPath::limitation() const noexcept {
    return is_backing_off() ? "RDMA keeps failing, so puts and gets go as sends for now" : nullptr;
}

Rdma::Started RdmaPath::start(const Operation& operation, Rdma& link) noexcept {
    if (is_interrupted_ || chunks_.full()) return Rdma::Started::no_room;
    if (is_backing_off() && Clock::now() < next_try_) return Rdma::Started::cannot;
    const std::uint64_t at = operation.issued;
    const std::uint64_t size =
        std::min<std::uint64_t>(operation.request.length - at, session::largest_chunk);
    const Rdma::Started started = link.start({direction_of(operation.request),
                                              {operation.local + at, size},
                                              operation.remote->address + at,
                                              operation.remote->rkey});
    if (started == Rdma::Started::yes) chunks_.push(origin_.take_chunk(size));
    return started;
}

bool RdmaPath::collect(Rdma& link) noexcept {
    const std::size_t before = chunks_.popped();
    while (!is_interrupted_ && !is_idle()) {
        const std::optional<Status> result = link.finished();
        if (!result) break;
        origin_.complete_chunk(chunks_.pop(), *result);
        interruptions_ = 0;
    }
    return chunks_.popped() != before;
}

void RdmaPath::interrupt(Rdma& link) noexcept {
    collect(link);
    if (is_idle() || is_interrupted_) return;
    is_interrupted_ = true;
    ++interruptions_;
}

void RdmaPath::resend(InflightQueue& inflight, TxBatch& batch) noexcept {
    if (!is_interrupted_) return;
    for (; !is_idle(); chunks_.pop()) {
        const InflightQueue::Chunk& chunk = chunks_.front();
        if (chunk.operation->status < 0) {  // It has been refused, so no more of it is sent.
            origin_.complete_chunk(chunk, FERRY_DONE);
        } else if (!Origin::issue(chunk, inflight, batch)) {
            return;
        }
    }
    is_interrupted_ = false;
    if (!is_backing_off()) return;
    const unsigned doublings = interruptions_ - interruptions_before_back_off;
    next_try_ = Clock::now() + exponential_backoff(first_rdma_pause, doublings, longest_rdma_pause);
}

void RdmaPath::fail_all(Status status) noexcept {
    while (!is_idle()) origin_.complete_chunk(chunks_.pop(), status);
}

}  // namespace ferry::rma
