#include "framework/tagged/matcher.hpp"

namespace ferry::tagged {
namespace {

worker::Endpoint& endpoint_of(ferry_endpoint* handle) noexcept {
    return *static_cast<worker::Endpoint*>(handle);
}

}  // namespace

Matcher::Matcher(worker::Worker& worker, std::size_t number, const MatcherSettings& settings)
    : number_(number), state_{settings, worker} {
    for (const Tag tag : {state_.headerless_tag, state_.header_tag()})
        worker.dispatcher().set_internal_handler(tag, on_message, this);
}

[[gnu::flatten]] void Matcher::on_message(void* matcher, const ferry_message* message) noexcept {
    worker::Endpoint& source = endpoint_of(message->source);
    Peer* peer = static_cast<Matcher*>(matcher)->peer_of(source);
    if (peer == nullptr) return source.abort(std::errc::not_enough_memory);
    peer->on_message(message->tag, {static_cast<const std::byte*>(message->data), message->size});
}

Peer* Matcher::add_peer(worker::Endpoint& endpoint) noexcept try {
    endpoint.set_upper_layer(number_, std::make_unique<Peer>(state_, endpoint));
    return static_cast<Peer*>(endpoint.upper_layer(number_));
} catch (const std::bad_alloc&) {
    return nullptr;
}

// FERRY_DONE if a message may yet come. The source gets a Peer, so that its end is noticed.
Status Matcher::check_source(const Selector& selector) noexcept {
    if (state_.is_closed) return FERRY_CLOSED;
    if (selector.source == nullptr) return FERRY_DONE;
    worker::Endpoint& source = endpoint_of(selector.source);
    if (source.has_ended()) [[unlikely]]
        return source.refuse_send();  // Which logs the reason.
    return peer_of(source) != nullptr ? FERRY_DONE : FERRY_NO_RESOURCES;
}

Status Matcher::receive(const Selector& selector, const ReceiveBuffer& into, Envelope& envelope,
                        ferry_request& request) noexcept {
    if (Unexpected* message = state_.unexpected.find(selector)) {
        state_.unexpected.remove(*message);
        return receive(*message, into, envelope, request);
    }
    envelope.source = nullptr;
    if (const Status status = check_source(selector); status < 0) return status;
    PostedQueue& posted = selector.source == nullptr
                              ? state_.posted_for_any
                              : peer_of(endpoint_of(selector.source))->receiver.posted();
    posted.push(begin<Receive>(request, into, envelope), selector, state_.receives_posted++);
    return FERRY_POSTED;
}

[[gnu::flatten]] Status Matcher::receive(Unexpected& message, const ReceiveBuffer& into,
                                         Envelope& envelope, ferry_request& request) noexcept {
    Receiver& receiver = peer_of(endpoint_of(message.arrival.envelope.source))->receiver;
    const Status status = receiver.accept(begin<Receive>(request, into, envelope), message.arrival);
    state_.unexpected.release(message);
    return status;
}

Status Matcher::cancel(ferry_request& request) noexcept {
    Operation& operation = Operation::in(request);
    if (operation.posted_in == nullptr) return FERRY_INVALID;
    operation.posted_in->remove(static_cast<Receive&>(operation));
    state_.complete(operation, FERRY_CANCELED);
    return FERRY_DONE;
}

Status Matcher::probe(const Selector& selector, Envelope& envelope,
                      ferry_matched** matched) noexcept {
    Unexpected* message = state_.unexpected.find(selector);
    if (matched != nullptr) *matched = message;
    if (message == nullptr) {
        const Status status = check_source(selector);
        return status < 0 ? status : FERRY_AGAIN;
    }
    envelope = message->arrival.envelope;
    if (matched != nullptr) state_.unexpected.remove(*message);
    return FERRY_DONE;
}

// The other operations end with their endpoints.
void Matcher::close() noexcept {
    state_.is_closed = true;
    state_.fail_all(state_.posted_for_any, FERRY_CLOSED);
    state_.worker.for_each_endpoint([this](const worker::Endpoint& endpoint) {
        if (auto* peer = static_cast<Peer*>(endpoint.upper_layer(number_)))
            state_.fail_all(peer->receiver.posted(), FERRY_CLOSED);
    });
}

}  // namespace ferry::tagged
