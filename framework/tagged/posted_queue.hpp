// The receives that wait for their messages. On the data path.
//
// Most messages match the earliest receive, so a new one only joins a list. It moves to a hash
// index when a message first passes it over. No receive is thus passed over twice, and the indexed
// ones are all earlier than the rest.
#pragma once

#include "framework/tagged/operations.hpp"

namespace ferry::tagged {

class PostedQueue {
public:
    void push(Receive& receive, const Selector& selector) noexcept {
        receive.selector = {selector.source, selector.tag, selector.mask};
        receive.sequence = 0;
        receive.is_posted_receive = true;
        recent_.push_back(receive);
    }

    /// Removes and returns the earliest receive that matches, if any does.
    Receive* take(const Envelope& envelope) noexcept {
        Receive* found = recent_.first();
        if (!index_.empty() || (found != nullptr && !matches(found->selector, envelope)))
            found = search(envelope);
        if (found != nullptr) remove(*found);
        return found;
    }

    void remove(Receive& receive) noexcept {
        receive.is_posted_receive = false;
        receive.sequence == 0 ? receive.unlink() : remove_from_index(receive);
    }

    /// `visit` may remove the receive that it is given.
    template <typename Visit>
    void for_each(Visit visit) noexcept {
        index_.for_each(visit);
        recent_.for_each(visit);
    }

private:
    /// The indexed receives that have the same wildcards. A message costs one lookup for each.
    struct Group {
        Wildcards wildcards;
        std::size_t receives;
    };

    [[gnu::noinline]] Receive* search(const Envelope& envelope) noexcept;
    bool move_to_index(Receive& receive) noexcept;
    [[gnu::noinline]] void remove_from_index(Receive& receive) noexcept;

    IntrusiveList<Receive> recent_;
    HashIndex<Receive> index_;
    std::vector<Group> groups_;
    std::uint64_t last_sequence_ = 0;
};

}  // namespace ferry::tagged
