// One space of tagged messages: the operations of tagged.h, over its queues and its peers. Every
// method needs the worker's lock.
#pragma once

#include "framework/tagged/peer.hpp"

struct ferry_matcher {};

namespace ferry::tagged {

class Matcher : public ferry_matcher {
public:
    /// `number` counts the context's matchers from 0.
    Matcher(worker::Worker& worker, std::size_t number, const MatcherSettings& settings);

    [[nodiscard]] poll::BiasedLock& lock() const noexcept { return state_.worker.lock(); }
    [[nodiscard]] Tag handler_tag() const noexcept { return state_.headerless_tag; }

    Status send(worker::Endpoint& to, const TaggedMessage& message,
                ferry_request* request) noexcept {
        Peer* peer = peer_of(to);
        return peer == nullptr ? FERRY_NO_RESOURCES : peer->sender.send(message, request);
    }
    Status receive(const Selector& selector, const ReceiveBuffer& into, Envelope& envelope,
                   ferry_request& request) noexcept;
    Status cancel(ferry_request& request) noexcept;
    Status probe(const Selector& selector, Envelope& envelope, ferry_matched** matched) noexcept;
    /// Receives a message that has been taken out of matching, and releases it.
    [[gnu::noinline]] Status receive(Unexpected& message, const ReceiveBuffer& into,
                                     Envelope& envelope, ferry_request& request) noexcept;
    void close() noexcept;

private:
    static void on_message(void* matcher, const ferry_message* message) noexcept;

    /// Null if memory has run out.
    Peer* peer_of(worker::Endpoint& endpoint) noexcept {
        worker::UpperLayer* layer = endpoint.upper_layer(number_);
        return layer != nullptr ? static_cast<Peer*>(layer) : add_peer(endpoint);
    }
    [[gnu::noinline]] Peer* add_peer(worker::Endpoint& endpoint) noexcept;
    Status check_source(const Selector& selector) noexcept;

    std::size_t number_;
    MatcherState state_;
};

}  // namespace ferry::tagged
