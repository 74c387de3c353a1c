// Puts and gets on one link by RDMA write and RDMA read, which do not involve the peer's CPU. Needs
// the worker's lock.
//
// When the link breaks, it is unknown how much of an unfinished chunk has landed, so the whole
// chunk is resent in RMA packets. It stays unfinished until both ends have destroyed the old link,
// so no byte from that link can land after the operation has completed.
#pragma once

#include "framework/rma/origin.hpp"

namespace ferry::rma {

class RdmaPath {
public:
    /// The link's `inflight` is told what has completed, for the rate estimates.
    RdmaPath(Origin& origin, InflightQueue& inflight) noexcept
        : origin_(origin), inflight_(inflight) {}

    [[nodiscard]] bool is_idle() const noexcept { return chunks_.empty(); }
    /// The text for ferry_counters::limitation while RDMA is paused, or else null.
    [[nodiscard]] const char* limitation() const noexcept;

    /// Starts the next chunk of the origin's next operation, of at most `measured_size` bytes
    /// unless that is 0.
    Rdma::Started start(const Operation& operation, Rdma& link,
                        std::uint64_t measured_size) noexcept;
    /// Completes the chunks that the device has finished. True if there were any.
    bool collect(Rdma& link) noexcept;

    /// The link is about to be destroyed, with its chunks in any state.
    void interrupt(Rdma& link) noexcept;
    /// Resends the interrupted chunks over the session. Call it only once the peer is known to have
    /// destroyed its end of the old link.
    void resend(InflightQueue& session, TxBatch& batch) noexcept;
    void fail_all(Status status) noexcept;

private:
    static constexpr std::size_t max_posted = 64;

    [[nodiscard]] bool is_backing_off() const noexcept;
    void complete(const InflightQueue::Chunk& chunk, Status status) noexcept;

    Origin& origin_;
    InflightQueue& inflight_;
    BoundedQueue<InflightQueue::Chunk, max_posted> chunks_;
    bool is_interrupted_ = false;
    unsigned interruptions_ = 0;  // Since a chunk last completed.
    Time next_try_{};             // RDMA is paused until then, while backing off.
};

}  // namespace ferry::rma
