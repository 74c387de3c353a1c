// A matcher's state for one peer. It decodes that peer's messages, and hands each to the sender or
// the receiver. Needs the worker's lock.
#pragma once

#include "framework/tagged/sender.hpp"

namespace ferry::tagged {

class Peer final : public worker::UpperLayer {
public:
    Peer(MatcherState& state, worker::Endpoint& endpoint) noexcept
        : receiver(state, endpoint),
          sender(state, endpoint, endpoint.name() == state.worker.name() ? &receiver : nullptr),
          state_(state),
          endpoint_(endpoint) {}

    void on_message(Tag tag, Bytes message) noexcept;

    Receiver receiver;
    Sender sender;

private:
    worker::SendBlock send_pending() noexcept override;
    void on_end(Status status) noexcept override;

    // These return false if the message is invalid, and throw std::bad_alloc.
    bool on_headerless_message(Bytes message);
    [[gnu::noinline]] bool on_message_with_header(Bytes message);
    bool on_rendezvous(Bytes message);
    void on_arrival(const Arrival& arrival) {
        if (Receive* received = receiver.match(arrival))
            state_.worker.dispatcher().run_completion(*received);
    }
    [[nodiscard]] Envelope envelope_in(const EagerHeader& header, std::size_t size) const noexcept {
        return {&endpoint_, header.tag, header.immediate, size};
    }
    [[gnu::cold]] void abort(std::errc error) noexcept;

    MatcherState& state_;
    worker::Endpoint& endpoint_;
    const Tag headerless_tag_ = state_.headerless_tag;
    bool has_failed_ = false;  // A message was dropped, so no later one may be matched.
};

}  // namespace ferry::tagged
