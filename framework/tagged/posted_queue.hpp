// The receives that wait for the messages of one source, or of any. Needs the worker's lock.
//
// Most messages match the earliest receive, so a new one only joins a list. It moves to a hash
// index when a message first passes it over. No receive is thus passed over twice, and the indexed
// ones are all earlier than the rest.
#pragma once

#include "framework/tagged/operations.hpp"

namespace ferry::tagged {

class PostedQueue {
public:
    /// `sequence` orders the receives of all the matcher's queues.
    void push(Receive& receive, const Selector& selector, std::uint64_t sequence) noexcept {
        receive.selector = {selector.source, selector.tag, selector.mask};
        receive.sequence = sequence;
        receive.is_indexed = false;
        receive.posted_in = this;
        recent_.push_back(receive);
    }

    /// The earliest receive that matches, or null.
    Receive* find(const Envelope& envelope) noexcept {
        Receive* first = recent_.first();
        const bool is_answer = first == nullptr || matches(first->selector, envelope);
        return is_answer && !has_indexed_ ? first : search(envelope);
    }

    void remove(Receive& receive) noexcept {
        receive.posted_in = nullptr;
        receive.is_indexed ? remove_from_index(receive) : receive.unlink();
    }

    /// `visit` may remove the receive that it is given.
    template <typename Visit>
    void for_each(Visit visit) noexcept {
        if (index_) index_->table.for_each(visit);
        recent_.for_each(visit);
    }

private:
    /// The indexed receives that have the same wildcards. A message costs one lookup for each.
    struct Group {
        Wildcards wildcards;
        std::size_t receives;
    };
    struct Index {
        HashIndex<Receive> table;
        std::vector<Group> groups;
    };

    [[gnu::noinline]] Receive* search(const Envelope& envelope) noexcept;
    bool move_to_index(Receive& receive) noexcept;
    [[gnu::noinline]] void remove_from_index(Receive& receive) noexcept;

    IntrusiveList<Receive> recent_;
    bool has_indexed_ = false;
    std::unique_ptr<Index> index_;  // Made when it is first needed.
};

}  // namespace ferry::tagged
