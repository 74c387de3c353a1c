// Serves one peer's orders on this rank's regions. Each is checked here, against the region as it
// is at that moment. Runs on the data path.
#pragma once

#include "framework/base/bounded_queue.hpp"
#include "framework/rma/regions.hpp"
#include "framework/rma/tx_batch.hpp"

namespace ferry::rma {

class Target {
public:
    Target(Regions& regions, ferry_endpoint* peer) noexcept : regions_(regions), peer_(peer) {}

    [[nodiscard]] bool has_output() const noexcept { return !answers_.empty(); }
    // As in a Tally.
    [[nodiscard]] std::uint64_t taken() const noexcept { return answers_.pushed(); }
    [[nodiscard]] std::uint64_t refusals() const noexcept { return refusals_; }

    /// Null if the put is not allowed.
    std::byte* rx_buffer_for(const RmaRequest& request, std::size_t size) noexcept;
    /// False if the order makes no sense, or there are too many.
    bool take(const RmaRequest& request, bool intact) noexcept;
    /// False if there is nothing that can be sent.
    bool send_one(TxBatch& batch) noexcept;

private:
    struct Answer {
        RmaRequest request;
        RmaReply reply;
    };

    /// Null if the order is refused, and then `status` says why.
    Region* admit(const RmaRequest& request, Status& status) noexcept;

    Regions& regions_;
    ferry_endpoint* peer_;
    BoundedQueue<Answer, most_unanswered> answers_;
    std::uint64_t refusals_ = 0;
};

}  // namespace ferry::rma
