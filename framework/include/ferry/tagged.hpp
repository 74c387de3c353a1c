// C++ owners for tagged messages. tagged.h has the contract of each call.
#pragma once

#include <ferry/tagged.h>

#include <ferry/ferry.hpp>

namespace ferry {

using Envelope = ferry_envelope;
using Selector = ferry_selector;
using TaggedMessage = ferry_tagged_message;
using ReceiveBuffer = ferry_receive_buffer;

inline constexpr std::uint64_t whole_tag = ~std::uint64_t{0};

/// A receive's request, which also remembers what it matched.
class ReceiveRequest : public Request {
public:
    /// Valid once the receive has finished.
    [[nodiscard]] const Envelope& envelope() const noexcept { return envelope_; }

private:
    friend class Matcher;

    Envelope envelope_{};
};

/// Owns a message that a probe has matched, and discards it unless it is received. It must be gone
/// before its context closes.
class MatchedMessage {
public:
    explicit operator bool() const noexcept { return handle_ != nullptr; }

private:
    friend class Matcher;

    struct Discard {
        void operator()(ferry_matched* matched) const noexcept {
            ferry_tagged_discard(matcher, matched);
        }
        ferry_matcher* matcher;
    };

    std::unique_ptr<ferry_matched, Discard> handle_{nullptr, Discard{nullptr}};
};

/// A handle to a matcher, valid as long as its context.
class Matcher {
public:
    Matcher(Context& context, Tag handler_tag) {
        check(ferry_open_matcher(context.handle(), handler_tag, &handle_));
    }

    Status send(Endpoint to, const TaggedMessage& message) noexcept {
        return ferry_tagged_send(handle_, to.handle(), &message, nullptr);
    }
    Status send(Endpoint to, const TaggedMessage& message, Request& request) noexcept {
        return request.start([&](ferry_request* raw) {
            return ferry_tagged_send(handle_, to.handle(), &message, raw);
        });
    }
    Status send(Endpoint to, std::uint64_t tag, Bytes bytes, Request& request) noexcept {
        return send(to, {tag, 0, bytes.data(), bytes.size(), nullptr, 0}, request);
    }

    Status receive(const Selector& selector, const ReceiveBuffer& into,
                   ReceiveRequest& request) noexcept {
        return request.start([&](ferry_request* raw) {
            return ferry_tagged_receive(handle_, &selector, &into, &request.envelope_, raw);
        });
    }
    Status receive(const Selector& selector, std::span<std::byte> into,
                   ReceiveRequest& request) noexcept {
        return receive(selector, {into.data(), into.size(), nullptr}, request);
    }
    Status receive(MatchedMessage message, const ReceiveBuffer& into,
                   ReceiveRequest& request) noexcept {
        return request.start([&](ferry_request* raw) {
            return ferry_tagged_receive_matched(handle_, message.handle_.release(), &into,
                                                &request.envelope_, raw);
        });
    }
    /// True if the receive was still unmatched. It then finishes with FERRY_CANCELED.
    bool cancel(ReceiveRequest& request) noexcept {
        return !request.finished() && ferry_tagged_cancel(handle_, &request.request_) == FERRY_DONE;
    }

    Status probe(const Selector& selector, Envelope& envelope) noexcept {
        return ferry_tagged_probe(handle_, &selector, &envelope, nullptr);
    }
    Status probe(const Selector& selector, Envelope& envelope, MatchedMessage& message) noexcept {
        ferry_matched* matched = nullptr;
        const Status status = ferry_tagged_probe(handle_, &selector, &envelope, &matched);
        message.handle_ = {matched, MatchedMessage::Discard{handle_}};
        return status;
    }

    [[nodiscard]] ferry_matcher* handle() const noexcept { return handle_; }

private:
    ferry_matcher* handle_ = nullptr;
};

}  // namespace ferry
