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

Rdma::Started RdmaPath::start(const Operation& operation, Rdma& link,
                              std::uint64_t measured_size) noexcept {
    const std::optional<std::uint32_t> rkey = rkey_for(operation.remote, link.ports().theirs);
    if (!rkey || (is_backing_off() && !is_interrupted_ && Clock::now() < next_try_))
        return Rdma::Started::cannot;
    if (is_interrupted_ || chunks_.full()) return Rdma::Started::no_room;
    const RmaTransport::Direction direction = direction_of(operation.request);
    const std::span whole(operation.local, operation.request.length);
    const std::uint64_t at = operation.issued;
    const std::uint64_t size =
        std::min({measured_size > 0 ? measured_size : whole.size() - at, session::largest_chunk,
                  link.largest_chunk(direction, whole)});
    const Rdma::Started started = link.start(
        {direction, whole.subspan(at, size), whole, operation.remote.address + at, *rkey});
    if (started == Rdma::Started::yes) chunks_.push(origin_.take_chunk(size, measured_size > 0));
    return started;
}

void RdmaPath::complete(const InflightQueue::Chunk& chunk, Status status) noexcept {
    if (chunk.measured) inflight_.completed[std::size_t(chunk.direction)] += chunk.size;
    origin_.complete_chunk(chunk, status);
}

bool RdmaPath::collect(Rdma& link) noexcept {
    const std::size_t before = chunks_.popped();
    while (!is_interrupted_ && !is_idle()) {
        const std::optional<Status> result = link.finished();
        if (!result) break;
        complete(chunks_.pop(), *result);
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

void RdmaPath::resend(InflightQueue& session, TxBatch& batch) noexcept {
    if (!is_interrupted_) return;
    for (; !is_idle(); chunks_.pop()) {
        InflightQueue::Chunk chunk = chunks_.front();
        chunk.measured &= &session == &inflight_;
        if (chunk.operation->status < 0) {  // It has been refused, so no more of it is sent.
            complete(chunk, FERRY_DONE);
        } else if (!Origin::issue(chunk, session, batch)) {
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
