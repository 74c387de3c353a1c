// Sends tagged messages to one peer, in order: eagerly while there is credit, and otherwise by
// rendezvous. Needs the worker's lock.
//
// The credit bounds the unexpected bytes that the peer holds. Every envelope is sent whatever the
// credit, so a message that has no receive never holds up one that has.
#pragma once

#include "framework/tagged/receiver.hpp"

namespace ferry::tagged {

class Sender {
public:
    /// `loopback` is the peer's receiver if the peer is this rank itself, and otherwise null.
    Sender(MatcherState& state, worker::Endpoint& endpoint, Receiver* loopback) noexcept
        : state_(state), endpoint_(endpoint), loopback_(loopback), credit_(state.credit) {}

    Status send(const TaggedMessage& message, ferry_request* request) noexcept {
        const bool is_simple =
            unsent_.empty() && can_be_eager(message) && (message.flags & FERRY_SYNCHRONOUS) == 0;
        if (loopback_ != nullptr && is_simple && may_complete_receive(message)) [[unlikely]]
            return send_to_self_and_complete(message);
        const Status status = is_simple ? send_eager(message, 0) : FERRY_AGAIN;
        if (status <= FERRY_DONE) [[likely]]
            return status;
        return status == FERRY_POSTED ? finish_batched(message, request) : post(message, request);
    }

    /// False if the reply is invalid.
    bool on_reply(const Reply& reply) noexcept;
    worker::SendBlock send_pending() noexcept;
    void on_end(Status status) noexcept;

private:
    // A shorter message is not worth asking the channel about.
    static constexpr std::size_t least_pipelined = 8192;

    [[nodiscard]] bool fits_eager_limit(const TaggedMessage& message) const noexcept {
        return message.size <= state_.eager_limit;
    }
    [[nodiscard]] bool can_be_eager(const TaggedMessage& message) const noexcept {
        return fits_eager_limit(message) && credit_for(message.size) <= credit_;
    }
    [[nodiscard]] bool may_complete_receive(const TaggedMessage& message) const noexcept {
        return (message.flags & FERRY_MAY_COMPLETE_RECEIVE) != 0 && message.pack == nullptr &&
               endpoint_.is_open();
    }

    /// Above 1 if the message can go eagerly in so many fragments now.
    unsigned pipeline_depth(const TaggedMessage& message) noexcept {
        const bool may_be_cut = message.size >= least_pipelined && message.pack == nullptr &&
                                loopback_ == nullptr &&
                                message.size <= max_pipelined_multiple * state_.eager_limit &&
                                credit_for(message.size) <= credit_;
        return may_be_cut ? endpoint_.pipeline_depth(message.size) : 1;
    }

    // These return FERRY_DONE, FERRY_POSTED if the message waits in a batch, FERRY_AGAIN if there
    // is no room, or an error.
    Status send_eager(const TaggedMessage& message, std::uint32_t send_id) noexcept {
        const bool is_plain = send_id == 0 && message.immediate == 0 && message.pack == nullptr &&
                              message.size < least_pipelined && loopback_ == nullptr;
        const Status status =
            is_plain ? status_of(endpoint_.try_send(state_.headerless_tag, bytes_of(message.tag),
                                                    bytes_in(message)))
                     : send_eager_in_general(message, send_id);
        if (status == FERRY_DONE || status == FERRY_POSTED) credit_ -= credit_for(message.size);
        return status;
    }
    [[gnu::noinline]] Status send_eager_in_general(const TaggedMessage& message,
                                                   std::uint32_t send_id) noexcept;
    Status send_pipelined(const TaggedMessage& message, std::uint32_t send_id,
                          unsigned depth) noexcept;
    Status send_to_self(const TaggedMessage& message, std::uint32_t send_id, bool is_eager,
                        Bytes body) noexcept;
    [[gnu::noinline]] Status send_to_self_and_complete(const TaggedMessage& message) noexcept;
    Status send_rendezvous(Send& send) noexcept;
    Status send_fragment(Send& send) noexcept;

    /// As Receiver::match(), for a message to this rank itself.
    Receive* match_send_to_self(const TaggedMessage& message, std::uint32_t send_id, bool is_eager,
                                Bytes body);
    /// Another thread may be waiting for a message to this rank itself, or for its completion.
    void wake_waiters() noexcept {
        state_.worker.dispatcher().count_event();
        state_.worker.poller().on_new_work();
    }
    /// `pack(span)` returns how many bytes it has written.
    template <typename Pack>
    std::size_t pack_into(std::span<std::byte> room, Pack pack) noexcept;
    static Status status_of(Sent sent) noexcept {
        return sent == Sent::yes ? FERRY_DONE : sent == Sent::batched ? FERRY_POSTED : FERRY_AGAIN;
    }
    static Bytes bytes_in(const TaggedMessage& message) noexcept {
        return {static_cast<const std::byte*>(message.buffer), message.size};
    }

    [[gnu::noinline]] Status finish_batched(const TaggedMessage& message,
                                            ferry_request* request) noexcept;
    [[gnu::noinline]] Status post(const TaggedMessage& message, ferry_request* request) noexcept;
    void ask_for_credit() noexcept;
    Status start(Send& send) noexcept;
    worker::SendBlock send_envelopes(bool may_call_back) noexcept;
    worker::SendBlock send_fragments(bool may_call_back) noexcept;
    void assign_id(Send& send);
    Send* take_awaiting_reply(std::uint32_t send_id) noexcept;
    void release(Send& send) noexcept;
    void finish(Send& send, Status status) noexcept;

    MatcherState& state_;
    worker::Endpoint& endpoint_;
    Receiver* loopback_;
    std::uint64_t credit_;
    bool has_asked_for_credit_ = false;
    poll::OperationQueue<Send> unsent_;      // Those whose envelopes have not been sent.
    poll::OperationQueue<Send> fragmented_;  // Those whose fragments are wanted.
    std::vector<Send*> awaiting_reply_;      // By id, from 1. A free place is null.
    std::vector<std::uint32_t> free_ids_;
};

}  // namespace ferry::tagged
