// A reliable datagram endpoint, which is one ferry context. Its operations are in send.cpp,
// receive.cpp, rma.cpp and atomic.cpp.
#pragma once

#include <bit>

#include "completion_queue.hpp"
#include "counter.hpp"
#include "peer_table.hpp"
#include "receive.hpp"
#include "rma.hpp"
#include "send.hpp"

namespace ferry::libfabric {

class Endpoint final : public Object<Endpoint, fid_ep, FI_CLASS_EP> {
public:
    /// Each matcher takes two of the context's handlers.
    enum HandlerTag : Tag { untagged_messages = 0, tagged_messages = 2, remote_writes = 4 };

    /// The transmit or the receive side.
    struct Side {
        /// An operation's flags as the caller gave them, with FI_COMPLETION unless that is
        /// optional.
        [[nodiscard]] std::uint64_t with(std::uint64_t flags) const noexcept {
            return flags | implied_flags;
        }
        [[nodiscard]] std::uint64_t defaults() const noexcept { return with(default_flags); }

        std::uint64_t default_flags;
        std::uint64_t implied_flags = 0;
        Reference<CompletionQueue> queue{};
    };

    Endpoint(Domain& parent, const fi_info& info);
    ~Endpoint();

    int bind(struct fid& other, std::uint64_t flags);
    int control(int command, void* argument);

    /// Runs `start()` under the domain's lock, if the endpoint can take an operation on these
    /// pieces.
    template <typename Start>
    ssize_t post(std::size_t pieces, Start start) noexcept {
        const std::unique_lock lock = domain->lock();
        if (!is_enabled_ || pieces > iov_limit) [[unlikely]]
            return is_enabled_ ? -FI_EINVAL : -FI_EOPBADSTATE;
        return guarded([&]() -> ssize_t { return start(); });
    }

    // These need the domain's lock.
    [[nodiscard]] ferry_matcher* matcher_for(std::uint64_t flags) const noexcept {
        return (flags & FI_TAGGED) != 0 ? tagged_.handle() : untagged_.handle();
    }
    /// Counts an operation, and writes its entry if it has failed or `flags` has FI_COMPLETION.
    void complete(std::uint64_t flags, const Completion& completion) noexcept {
        if (Reference<Counter>& counter = counter_for(flags)) counter->count(completion.error == 0);
        const Side& side = (flags & FI_RECV) != 0 ? rx : tx;
        if (((flags & FI_COMPLETION) != 0 || completion.error != 0) && side.queue)
            side.queue->push(completion);
    }
    /// The same for a send or a one-sided operation.
    void complete(std::uint64_t flags, void* user_context, Status status) noexcept {
        if (status < 0 && user_context == nullptr) user_context = fid.context;  // As for an inject.
        complete(flags, {{user_context, flags & kind_flags}, error_for(status), status});
    }
    fi_addr_t source_of(ferry_endpoint* peer) noexcept {
        return (caps & FI_SOURCE) != 0 && peers ? peers->index_of(peer) : FI_ADDR_NOTAVAIL;
    }

    const Reference<Domain> domain;
    const std::uint64_t caps;
    Side tx;
    Side rx;
    Context context;
    std::optional<PeerTable> peers;  ///< From the time that an address vector is bound.
    SendQueue sender{*this};
    ReceiveQueue receiver{*this};
    RmaQueue one_sided{*this};

private:
    // The flags that select a counter are neighbours.
    static constexpr std::uint64_t counted_flags = FI_READ | FI_WRITE | FI_RECV | FI_SEND;

    Reference<Counter>& counter_for(std::uint64_t flags) noexcept {
        return counters_[std::size_t(std::countr_zero((flags & counted_flags) / FI_READ))];
    }
    int bind_queue(CompletionQueue& queue, std::uint64_t flags);
    int bind_counter(Counter& counter, std::uint64_t flags);
    int enable();

    Matcher untagged_{context, untagged_messages};
    Matcher tagged_{context, tagged_messages};
    std::array<Reference<Counter>, std::popcount(counted_flags)> counters_;
    bool is_enabled_ = false;
};

/// Ferry's completion for an operation of type `Kind`, which calls `Complete` under the domain's
/// lock.
template <typename Kind, auto Complete>
[[gnu::flatten]] void locked_completion(ferry_request* request, Status status) noexcept {
    Kind& operation = *static_cast<Kind*>(request);
    const std::unique_lock lock = operation.endpoint->domain->lock();
    Complete(operation, status);
}

// The function tables that are defined beside their operations.
extern fi_ops_msg message_functions;
extern fi_ops_tagged tagged_functions;
extern fi_ops_rma rma_functions;
extern fi_ops_atomic atomic_functions;
int query_atomic(fid_domain* domain, fi_datatype type, fi_op op, fi_atomic_attr* attributes,
                 std::uint64_t flags) noexcept;

}  // namespace ferry::libfabric
