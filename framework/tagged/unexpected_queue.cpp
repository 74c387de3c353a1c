#include "framework/tagged/unexpected_queue.hpp"

#include <ferry/component.hpp>

namespace ferry::tagged {

namespace {

// Every message has room for a body of this size, so that those with no more are interchangeable.
constexpr std::size_t short_body = sizeof(Key);

}  // namespace

Unexpected& UnexpectedQueue::allocate(const Arrival& arrival, std::size_t size) {
    Unexpected* spare = size <= short_body ? spare_.first() : nullptr;
    if (spare != nullptr) spare->unlink();
    void* room = spare != nullptr
                     ? spare
                     : memory_.allocate(sizeof(Unexpected) + std::max(size, short_body));
    auto* message = new (room) Unexpected(arrival);
    message->arrival.body = {reinterpret_cast<std::byte*>(message + 1), size};
    return *message;
}

void UnexpectedQueue::push(const Arrival& arrival) {
    Unexpected& message = allocate(arrival, arrival.body.size());
    copy_bytes(arrival.body, message.body().data());
    push(message);
}

void UnexpectedQueue::remove(Unexpected& message) noexcept {
    for (unsigned bits = message.indexed_in; bits != 0; bits &= bits - 1) {
        const auto number = std::size_t(std::countr_zero(bits));
        Index& index = indexes_[number];
        index.table.remove(message.entries[number]);
        if (index.last == &message) index.last = messages_.before(message);
    }
    message.unlink();
}

void UnexpectedQueue::release(Unexpected& message) noexcept {
    const std::size_t size = message.body().size();
    size <= short_body ? spare_.push_back(message)
                       : memory_.deallocate(&message, sizeof message + size);
}

Unexpected* UnexpectedQueue::search(const Selector& selector) noexcept {
    const Wildcards wildcards = Wildcards::of(selector);
    Index* index = index_for(wildcards);
    Unexpected* next = messages_.first();
    if (index != nullptr && index->last != nullptr) {
        const auto* found = index->table.find(wildcards.hash(selector), [&](const auto& entry) {
            return matches(selector, entry.message->arrival.envelope);
        });
        if (found != nullptr) return found->message;
        next = messages_.after(*index->last);
    }
    for (; next != nullptr && !matches(selector, next->arrival.envelope);
         next = messages_.after(*next)) {
        if (index == nullptr) continue;
        const auto number = std::size_t(index - indexes_.data());
        next->indexed_in |= 1U << number;
        next->entries[number].message = index->last = next;
        index->table.insert(next->entries[number], wildcards.hash(next->arrival.envelope));
    }
    return next;
}

// Null if every index is in use for other wildcards.
UnexpectedQueue::Index* UnexpectedQueue::index_for(const Wildcards& wildcards) noexcept {
    Index* unused = nullptr;
    for (Index& index : indexes_) {
        if (index.wildcards == wildcards) return &index;
        if (index.table.empty()) unused = &index;
    }
    if (unused != nullptr) unused->wildcards = wildcards;
    return unused;
}

}  // namespace ferry::tagged
