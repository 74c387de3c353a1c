// Puts and gets that a link does by RDMA, with no part played by the peer's CPU. Runs on the data
// path.
//
// When the link breaks, nobody knows how much of an unfinished chunk has landed, so it is resent
// whole, as notes. It stays unfinished until both ends have destroyed that link. So no byte from
// the old link can land after its operation has completed.
#pragma once

#include "framework/rma/origin.hpp"

namespace ferry::rma {

class RdmaPath {
public:
    explicit RdmaPath(Origin& origin) noexcept : origin_(origin) {}

    [[nodiscard]] bool is_idle() const noexcept { return chunks_.empty(); }
    /// As in ferry_counters.
    [[nodiscard]] const char* limitation() const noexcept;

    /// Starts the next chunk of the origin's next operation.
    Rdma::Started start(const Operation& operation, Rdma& link) noexcept;
    /// Concludes the chunks that have ended. True if there were any.
    bool collect(Rdma& link) noexcept;

    /// The link is about to be destroyed, with its chunks in any state.
    void interrupt(Rdma& link) noexcept;
    /// Resends the interrupted chunks. Only once the peer has been heard on a later link, which
    /// proves that it has destroyed its end of theirs.
    void resend(InflightQueue& inflight, TxBatch& batch) noexcept;
    void fail(Status status) noexcept;

private:
    [[nodiscard]] bool is_backing_off() const noexcept;

    Origin& origin_;
    BoundedQueue<InflightQueue::Chunk, most_unanswered> chunks_;
    bool is_interrupted_ = false;
    unsigned interruptions_ = 0;  // Since a chunk last ended.
    Time next_try_{};             // While it is backing off.
};

}  // namespace ferry::rma
