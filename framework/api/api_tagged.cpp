// The C entry points for tagged messages.
#include "framework/api/api.hpp"

using namespace ferry;
using namespace ferry::api;

namespace {

template <typename Call>
[[gnu::always_inline]] inline Status on_matcher(ferry_matcher* handle, Call call) noexcept {
    tagged::Matcher& matcher = *static_cast<tagged::Matcher*>(handle);
    const poll::BiasedLock::OwnerGuard guard(matcher.lock());
    return call(matcher);
}

}  // namespace

ferry_status ferry_open_matcher(ferry_context* context, uint8_t handler_tag,
                                ferry_matcher** matcher) {
    *matcher = nullptr;
    return guarded([&] {
        *matcher = &inner(context).open_matcher(handler_tag);
        return FERRY_DONE;
    });
}

[[gnu::flatten]] ferry_status ferry_tagged_send(ferry_matcher* matcher, ferry_endpoint* endpoint,
                                                const ferry_tagged_message* message,
                                                ferry_request* request) {
    if (message->flags >= std::uint64_t{2} * FERRY_MAY_COMPLETE_RECEIVE) return FERRY_INVALID;
    return on_matcher(matcher, [&](tagged::Matcher& self) {
        return self.send(inner(endpoint), *message, request);
    });
}

[[gnu::flatten]] ferry_status ferry_tagged_receive(ferry_matcher* matcher,
                                                   const ferry_selector* selector,
                                                   const ferry_receive_buffer* into,
                                                   ferry_envelope* envelope,
                                                   ferry_request* request) {
    if (envelope == nullptr || request == nullptr) return FERRY_INVALID;
    return on_matcher(matcher, [&](tagged::Matcher& self) {
        return self.receive(*selector, *into, *envelope, *request);
    });
}

ferry_status ferry_tagged_cancel(ferry_matcher* matcher, ferry_request* request) {
    return on_matcher(matcher, [&](tagged::Matcher& self) { return self.cancel(*request); });
}

[[gnu::flatten]] ferry_status ferry_tagged_probe(ferry_matcher* matcher,
                                                 const ferry_selector* selector,
                                                 ferry_envelope* envelope,
                                                 ferry_matched** matched) {
    return on_matcher(
        matcher, [&](tagged::Matcher& self) { return self.probe(*selector, *envelope, matched); });
}

ferry_status ferry_tagged_receive_matched(ferry_matcher* matcher, ferry_matched* matched,
                                          const ferry_receive_buffer* into,
                                          ferry_envelope* envelope, ferry_request* request) {
    if (matched == nullptr || envelope == nullptr || request == nullptr) return FERRY_INVALID;
    return on_matcher(matcher, [&](tagged::Matcher& self) {
        return self.receive(*static_cast<tagged::Unexpected*>(matched), *into, *envelope, *request);
    });
}

// A receive of no bytes is never posted.
void ferry_tagged_discard(ferry_matcher* matcher, ferry_matched* matched) {
    const ferry_receive_buffer nowhere{};
    ferry_envelope envelope;
    ferry_request request;
    ferry_tagged_receive_matched(matcher, matched, &nowhere, &envelope, &request);
}
