#include "framework/tagged/posted_queue.hpp"

#include <algorithm>

namespace ferry::tagged {

Receive* PostedQueue::search(const Envelope& envelope) noexcept {
    const auto is_match = [&](const Receive& each) { return matches(each.selector, envelope); };
    Receive* earliest = nullptr;
    for (const Group& group : groups_) {
        Receive* found = index_.find(group.wildcards.hash(envelope), is_match);
        if (found != nullptr && (earliest == nullptr || found->sequence < earliest->sequence))
            earliest = found;
    }
    if (earliest != nullptr) return earliest;

    bool can_index = true;
    Receive* next = recent_.first();
    while (next != nullptr && !is_match(*next)) {
        Receive& passed_over = *std::exchange(next, recent_.after(*next));
        can_index = can_index && move_to_index(passed_over);
    }
    return next;
}

// False if memory has run out.
bool PostedQueue::move_to_index(Receive& receive) noexcept try {
    const Wildcards wildcards = Wildcards::of(receive.selector);
    auto group = std::ranges::find(groups_, wildcards, &Group::wildcards);
    if (group == groups_.end()) group = groups_.insert(group, {wildcards, 0});
    ++group->receives;
    receive.unlink();
    receive.sequence = ++last_sequence_;
    index_.insert(receive, wildcards.hash(receive.selector));
    return true;
} catch (const std::bad_alloc&) {
    return false;
}

void PostedQueue::remove_from_index(Receive& receive) noexcept {
    index_.remove(receive);
    const auto group =
        std::ranges::find(groups_, Wildcards::of(receive.selector), &Group::wildcards);
    if (--group->receives == 0) groups_.erase(group);
}

}  // namespace ferry::tagged
