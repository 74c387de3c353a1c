#include "framework/tagged/posted_queue.hpp"

#include <algorithm>

namespace ferry::tagged {

Receive* PostedQueue::search(const Envelope& envelope) noexcept {
    const auto is_match = [&](const Receive& each) { return matches(each.selector, envelope); };
    Receive* earliest = nullptr;
    for (const Group& group : index_ ? std::span(index_->groups) : std::span<Group>()) {
        Receive* found = index_->table.find(group.wildcards.hash(envelope), is_match);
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
    if (!index_) index_ = std::make_unique<Index>();
    auto& [table, groups] = *index_;
    const Wildcards wildcards = Wildcards::of(receive.selector);
    auto group = std::ranges::find(groups, wildcards, &Group::wildcards);
    if (group == groups.end()) group = groups.insert(group, {wildcards, 0});
    ++group->receives;
    receive.unlink();
    receive.is_indexed = true;
    table.insert(receive, wildcards.hash(receive.selector));
    has_indexed_ = true;
    return true;
} catch (const std::bad_alloc&) {
    return false;
}

void PostedQueue::remove_from_index(Receive& receive) noexcept {
    auto& [table, groups] = *index_;
    table.remove(receive);
    const auto group =
        std::ranges::find(groups, Wildcards::of(receive.selector), &Group::wildcards);
    if (--group->receives == 0) groups.erase(group);
    has_indexed_ = !groups.empty();
}

}  // namespace ferry::tagged
