// Puts and gets that a link does by RDMA, with no part played by the peer's CPU. Runs on the data
// path.
#pragma once

#include "framework/session/origin.hpp"

namespace ferry::session {

class Mover {
public:
    explicit Mover(Origin& origin) noexcept : origin_(origin) {}

    [[nodiscard]] bool is_idle() const noexcept { return chunks_.empty(); }

    /// Starts the next chunk of the origin's next operation.
    Rdma::Started start(const core::Operation& operation, Rdma& link) noexcept;
    /// Concludes the chunks that have ended. True if there were any.
    bool collect(Rdma& link) noexcept;

    /// The link is gone, with its chunks in any state.
    void strand() noexcept {
        strandings_ += !is_idle() && !stranded_ ? 1 : 0;
        stranded_ = !is_idle();
    }
    /// Orders those by notes. The peer takes them only once it has closed its end of the old link,
    /// so no late byte can land on top.
    void reorder(Ledger& ledger, Outlet& outlet) noexcept;
    void fail(Status status) noexcept;

private:
    Origin& origin_;
    BoundedQueue<Ledger::Chunk, most_unanswered> chunks_;
    bool stranded_ = false;
    unsigned strandings_ = 0;  // Since a move last ended.
};

}  // namespace ferry::session
