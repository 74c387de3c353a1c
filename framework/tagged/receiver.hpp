// Receives one peer's tagged messages: matches what arrives, moves the bytes of what has matched,
// and answers the sender. Needs the worker's lock.
#pragma once

#include "framework/tagged/headers.hpp"
#include "framework/tagged/matcher_state.hpp"

namespace ferry::tagged {

class Receiver {
public:
    Receiver(MatcherState& state, worker::Endpoint& endpoint) noexcept
        : state_(state), endpoint_(endpoint) {}

    /// The receives that name this peer as their source.
    [[nodiscard]] PostedQueue& posted() noexcept { return posted_; }

    /// Hands a message to its receive, or keeps it as unexpected. Returns a receive that has
    /// thereby succeeded, whose completion is left to the caller. Throws std::bad_alloc.
    [[nodiscard]] Receive* match(const Arrival& arrival) {
        Receive* receive = take_posted(arrival.envelope);
        if (receive == nullptr) {
            state_.unexpected.push(arrival);
            return nullptr;
        }
        const Status status = accept(*receive, arrival);
        if (status < 0) state_.complete(*receive, status);
        return status == FERRY_DONE ? receive : nullptr;
    }

    /// Starts a receive that has matched, and returns its result or FERRY_POSTED.
    Status accept(Receive& receive, const Arrival& arrival) noexcept {
        const auto& [source, tag, immediate, size] = arrival.envelope;
        receive.envelope = {source, tag, immediate, size};
        if (!arrival.is_eager) [[unlikely]]
            return start_rendezvous(receive, arrival);
        receive.store(arrival.body);
        return finish_eager(receive, arrival.send_id);
    }

    /// An eager message follows in fragments. False if it cannot. Throws std::bad_alloc.
    bool begin_pipelined(const Envelope& envelope, std::uint32_t send_id);
    /// False if no receive expects one.
    bool on_fragment(Bytes piece) noexcept;
    /// The sender's share may be too small to reach this rank's usual threshold.
    void on_credit_wanted() noexcept {
        credit_threshold_ = 0;
        if (owed_credit_ > 0) return_credit();
    }
    /// Whether any replies have had to wait for room.
    [[nodiscard]] bool has_replies() const noexcept { return !replies_.empty(); }
    void send_replies() noexcept;
    void on_end(Status status) noexcept;

private:
    class Get;
    /// An eager message of which some fragments have arrived. It has a receive, or else a copy.
    struct Pipelined {
        Receive* receive;
        Unexpected* copy;
        std::uint32_t send_id;
        std::size_t missing;
    };

    /// Removes and returns the earliest receive that matches, if any does.
    Receive* take_posted(const Envelope& envelope) noexcept {
        Receive* found = posted_.find(envelope);
        Receive* for_any = state_.posted_for_any.find(envelope);
        if (for_any != nullptr && (found == nullptr || for_any->sequence < found->sequence))
            found = for_any;
        if (found != nullptr) found->posted_in->remove(*found);
        return found;
    }
    Status finish_eager(const Receive& receive, std::uint32_t send_id) noexcept {
        if (send_id != 0) [[unlikely]]
            finish_send(send_id, FERRY_DONE);
        owed_credit_ += credit_for(receive.envelope.size);
        if (owed_credit_ >= credit_threshold_) [[unlikely]]
            return_credit();
        return receive.result();
    }
    [[gnu::noinline]] void return_credit() noexcept;
    bool continue_pipelined(Bytes piece) noexcept;
    [[gnu::noinline]] Status start_rendezvous(Receive& receive, const Arrival& arrival) noexcept;
    Status start_get(Receive& receive, const Arrival& arrival) noexcept;
    [[gnu::noinline]] void finish_send(std::uint32_t send_id, Status status) noexcept;
    void send_reply(const Reply& reply) noexcept;
    bool try_send(const Reply& reply) noexcept;

    MatcherState& state_;
    worker::Endpoint& endpoint_;
    PostedQueue posted_;
    std::uint64_t owed_credit_ = 0;
    std::uint64_t credit_threshold_ = state_.credit / 4;
    Pipelined pipelined_{};
    poll::OperationQueue<Receive> fragmented_;  // Those that await fragments.
    std::vector<Reply> replies_;                // Those that await room.
};

}  // namespace ferry::tagged
