#include <algorithm>

#include "endpoint.hpp"

namespace ferry::libfabric {
namespace {

// Where a message that a peek has claimed is kept until it is received.
ferry_matched*& claimed_in(void* context) noexcept {
    return *reinterpret_cast<ferry_matched**>(&static_cast<fi_context*>(context)->internal[0]);
}

}  // namespace

ssize_t ReceiveQueue::post(const Message& message, std::uint64_t flags) {
    if ((flags & (FI_PEEK | FI_CLAIM)) == FI_CLAIM) return receive_claimed(message, flags);
    const std::optional<Selector> selector = selector_for(message);
    if (!selector || ((flags & FI_MULTI_RECV) != 0 && message.iov_count != 1)) return -FI_EINVAL;
    if ((flags & FI_MULTI_RECV) != 0 && selector->source != nullptr) return -FI_ENOSYS;
    if ((flags & FI_PEEK) != 0) return peek(message, *selector, flags);

    Receive& receive = allocate(message, flags);
    receive.selector = *selector;
    if ((flags & FI_TAGGED) == 0 && multi_receive_ != nullptr) {
        deferred_.push_back(&receive);
    } else if (const Status status = start(receive); status != FERRY_POSTED) {
        on_complete(receive, status);
    }
    return 0;
}

// Nothing if the source is not in the address vector.
std::optional<Selector> ReceiveQueue::selector_for(const Message& message) noexcept {
    Selector selector{nullptr, message.tag, ~message.ignore};
    if (message.addr == FI_ADDR_UNSPEC || (endpoint_.caps & FI_DIRECTED_RECV) == 0) return selector;
    selector.source = endpoint_.peers->find(message.addr);
    return selector.source != nullptr ? std::optional(selector) : std::nullopt;
}

ReceiveQueue::Receive& ReceiveQueue::allocate(const Message& message, std::uint64_t flags) {
    if (free_.empty()) [[unlikely]]
        free_.emplace_front();
    const auto place = free_.begin();
    active_.splice(active_.end(), free_, place);
    Receive& receive = *place;
    receive.place = place;
    receive.prepare(endpoint_, message.context, flags, pieces_of(message));
    receive.completion = locked_completion<Receive, on_complete>;
    receive.state = Receive::State::deferred;
    receive.is_canceled = false;
    receive.envelope.source = nullptr;
    receive.next_byte = static_cast<std::byte*>(receive.buffer.base());
    receive.room = total_size(pieces_of(message));
    return receive;
}

ReceiveBuffer ReceiveQueue::buffer_of(Receive& receive) noexcept {
    if (receive.buffer.is_contiguous()) return {receive.next_byte, receive.room, nullptr};
    return {&receive.buffer, receive.room, IoVector::unpack};
}

// Returns FERRY_POSTED, or else the result that is to be reported.
Status ReceiveQueue::start(Receive& receive) noexcept {
    receive.envelope.source = nullptr;
    if (receive.is_canceled || failure_ != FERRY_DONE) [[unlikely]]
        return FERRY_CANCELED;
    if ((receive.flags & FI_MULTI_RECV) != 0) multi_receive_ = &receive;
    receive.state = Receive::State::posted;
    const ReceiveBuffer into = buffer_of(receive);
    return ferry_tagged_receive(endpoint_.matcher_for(receive.flags), &receive.selector, &into,
                                &receive.envelope, &receive);
}

void ReceiveQueue::on_complete(Receive& receive, Status status) noexcept {
    ReceiveQueue& queue = receive.endpoint->receiver;
    while (status != FERRY_POSTED && queue.report(receive, status)) status = queue.start(receive);
    if (queue.multi_receive_ == nullptr && !queue.deferred_.empty()) [[unlikely]]
        queue.start_deferred();
}

void ReceiveQueue::start_deferred() noexcept {
    while (multi_receive_ == nullptr && !deferred_.empty()) {
        Receive& receive = *deferred_.front();
        deferred_.pop_front();
        Status status = start(receive);
        while (status != FERRY_POSTED && report(receive, status)) status = start(receive);
    }
}

Completion ReceiveQueue::describe(void* context, std::uint64_t flags,
                                  const Envelope& envelope) noexcept {
    const std::uint64_t data_flag = (envelope.immediate & has_cq_data) != 0 ? FI_REMOTE_CQ_DATA : 0;
    return {.entry = {context, (flags & kind_flags) | data_flag, envelope.size, nullptr,
                      envelope.immediate % has_cq_data, envelope.tag},
            .source = endpoint_.source_of(envelope.source)};
}

// Completes one message, or the whole receive. True if its buffer is to take another message.
bool ReceiveQueue::report(Receive& receive, Status status) noexcept {
    const bool has_matched = receive.envelope.source != nullptr;
    if (!has_matched) [[unlikely]] {
        if (status == FERRY_CLOSED && !receive.is_canceled) {
            receive.state = Receive::State::source_closed;
            return false;
        }
        if (status == FERRY_CLOSED) status = FERRY_CANCELED;
        if (failure_ != FERRY_DONE) status = failure_;
        receive.envelope = {.tag = receive.selector.tag};
    }
    Completion completion = describe(receive.context, receive.flags, receive.envelope);
    completion.status = status;
    completion.error = error_for(status);
    completion.entry.buf = receive.next_byte;
    completion.entry.len = std::min(receive.envelope.size, receive.room);
    completion.overflow = receive.envelope.size - completion.entry.len;

    bool goes_on = false;
    std::uint64_t flags = receive.flags;
    if ((flags & FI_MULTI_RECV) != 0) {
        receive.next_byte += completion.entry.len;
        receive.room -= completion.entry.len;
        goes_on = has_matched && receive.room >= std::max<std::size_t>(min_multi_receive, 1);
        if (!goes_on) {
            completion.entry.flags |= FI_MULTI_RECV;
            flags |= FI_COMPLETION;  // The caller has to learn that it has the buffer back.
            if (multi_receive_ == &receive) multi_receive_ = nullptr;
        }
    }
    endpoint_.complete(flags, completion);
    if (!goes_on) free_.splice(free_.begin(), active_, receive.place);
    return goes_on;
}

ssize_t ReceiveQueue::peek(const Message& message, const Selector& selector,
                           std::uint64_t flags) noexcept {
    ferry_matcher* matcher = endpoint_.matcher_for(flags);
    const bool takes = (flags & (FI_CLAIM | FI_DISCARD)) != 0;
    if ((flags & FI_CLAIM) != 0 && message.context == nullptr) return -FI_EINVAL;
    Envelope envelope{};
    ferry_matched* matched = nullptr;
    Status status = ferry_tagged_probe(matcher, &selector, &envelope, takes ? &matched : nullptr);
    if (status == FERRY_DONE) {
        if ((flags & FI_CLAIM) != 0) {
            claimed_in(message.context) = matched;
        } else if (takes) {
            ferry_tagged_discard(matcher, matched);
        }
        endpoint_.complete(flags | FI_COMPLETION, describe(message.context, flags, envelope));
        return 0;
    }
    if (failure_ != FERRY_DONE) status = failure_;
    const bool has_none = status == FERRY_AGAIN || status == FERRY_CLOSED;
    endpoint_.complete(flags, {{message.context, flags & kind_flags, 0, nullptr, 0, message.tag},
                               has_none ? FI_ENOMSG : error_for(status),
                               status});
    return 0;
}

ssize_t ReceiveQueue::receive_claimed(const Message& message, std::uint64_t flags) {
    if (message.context == nullptr) return -FI_EINVAL;
    ferry_matcher* matcher = endpoint_.matcher_for(flags);
    if ((flags & FI_DISCARD) != 0) {
        ferry_tagged_discard(matcher, claimed_in(message.context));
        endpoint_.complete(flags,
                           {{message.context, flags & kind_flags, 0, nullptr, 0, message.tag}});
        return 0;
    }
    Receive& receive = allocate(message, flags);
    receive.state = Receive::State::posted;
    const ReceiveBuffer into = buffer_of(receive);
    on_complete(receive, ferry_tagged_receive_matched(matcher, claimed_in(message.context), &into,
                                                      &receive.envelope, &receive));
    return 0;
}

void ReceiveQueue::cancel(void* context) noexcept {
    const auto found = std::ranges::find_if(active_, [context](const Receive& each) {
        return each.context == context && !each.is_canceled;
    });
    if (found != active_.end()) cancel(*found);
}

void ReceiveQueue::cancel(Receive& receive) noexcept {
    receive.is_canceled = true;
    if (receive.state == Receive::State::posted) {
        ferry_tagged_cancel(endpoint_.matcher_for(receive.flags), &receive);
    } else {
        std::erase(deferred_, &receive);
        report(receive, FERRY_CANCELED);
    }
}

void ReceiveQueue::fail_all(Status status) noexcept {
    failure_ = status;
    for (auto next = active_.begin(); next != active_.end();) cancel(*next++);
}

}  // namespace ferry::libfabric
