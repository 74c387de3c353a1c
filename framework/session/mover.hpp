// Puts and gets that a link does by RDMA, with no part played by the peer's CPU. Runs on the data
// path.
#pragma once

#include "framework/session/origin.hpp"

namespace ferry::session {

class Mover {
public:
    explicit Mover(Origin& origin) noexcept : origin_(origin) {}

    [[nodiscard]] bool is_idle() const noexcept { return moves_.empty(); }

    /// Starts the next chunk of the origin's next operation.
    Rdma::Started start(const core::Operation& operation, Rdma& link) noexcept;
    /// Concludes the chunks that have ended. True if there were any.
    bool collect(Rdma& link) noexcept;

    /// The link is gone, with its chunks in any state.
    void strand(std::uint64_t link, Rdma::Mark end) noexcept;
    void hear(const Receipt& receipt) noexcept;
    /// Once the peer's receipt has come, orders by notes what it lacks. So each byte lands once.
    void reorder(Ledger& ledger, Outlet& outlet) noexcept;
    void fail(Status status) noexcept;

private:
    struct Move {
        Ledger::Chunk chunk;
        Rdma::Mark mark;
    };

    [[nodiscard]] std::uint64_t landed(const Move& move) const noexcept;

    Origin& origin_;
    BoundedQueue<Move, most_unanswered> moves_;
    std::optional<std::uint64_t> stranded_on_;
    Rdma::Mark end_ = 0;  // Of all that was sent on that link.
    std::optional<Receipt> receipt_;
    unsigned strandings_ = 0;  // Since a move last ended.
};

}  // namespace ferry::session
