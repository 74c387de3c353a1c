// A doubly linked list whose links are inside its items, so that it allocates nothing.
#pragma once

#include <utility>

namespace ferry::tagged {

struct ListNode {
    void unlink() const noexcept {
        previous->next = next;
        next->previous = previous;
    }

    ListNode* previous;
    ListNode* next;
};

/// `Item` derives from ListNode. The methods that return a pointer give null at the list's ends.
template <typename Item>
class IntrusiveList {
public:
    IntrusiveList() = default;
    IntrusiveList(IntrusiveList&&) = delete;
    ~IntrusiveList() = default;

    [[nodiscard]] Item* first() const noexcept { return item_at(head_.next); }
    [[nodiscard]] Item* after(const Item& item) const noexcept {
        return item_at(item.ListNode::next);
    }
    [[nodiscard]] Item* before(const Item& item) const noexcept { return item_at(item.previous); }

    void push_back(Item& item) noexcept {
        ListNode& node = item;
        node = {head_.previous, &head_};
        head_.previous = head_.previous->next = &node;
    }
    /// `visit` may unlink the item that it is given.
    template <typename Visit>
    void for_each(Visit visit) const noexcept {
        for (Item* item = first(); item != nullptr;) visit(*std::exchange(item, after(*item)));
    }

private:
    Item* item_at(ListNode* node) const noexcept {
        return node == &head_ ? nullptr : static_cast<Item*>(node);
    }

    ListNode head_{&head_, &head_};
};

}  // namespace ferry::tagged
