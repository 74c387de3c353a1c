// An intrusive hash table that keeps each bucket in the order of insertion, as matching needs. An
// insertion cannot fail: without memory, the buckets only grow longer.
#pragma once

#include <bit>
#include <cstdint>
#include <new>
#include <vector>

#include "framework/tagged/intrusive_list.hpp"

namespace ferry::tagged {

struct HashNode : ListNode {
    std::uint64_t hash;  ///< Its highest bits choose the bucket.
};

/// `Item` derives from HashNode.
template <typename Item>
class HashIndex {
public:
    [[nodiscard]] bool empty() const noexcept { return size_ == 0; }

    void insert(Item& item, std::uint64_t hash) noexcept {
        if (++size_ > buckets_.size()) [[unlikely]]
            grow();
        item.hash = hash;
        bucket_for(hash).push_back(item);
    }
    void remove(Item& item) noexcept {
        item.unlink();
        --size_;
    }

    /// The earliest item with this hash for which `is_wanted` holds, or null.
    template <typename Predicate>
    Item* find(std::uint64_t hash, Predicate is_wanted) noexcept {
        const Bucket& bucket = bucket_for(hash);
        Item* item = bucket.first();
        while (item != nullptr && !(item->hash == hash && is_wanted(*item)))
            item = bucket.after(*item);
        return item;
    }

    /// `visit` may remove the item that it is given.
    template <typename Visit>
    void for_each(Visit visit) noexcept {
        for (const Bucket& bucket : buckets_) bucket.for_each(visit);
    }

private:
    using Bucket = IntrusiveList<Item>;

    Bucket& bucket_for(std::uint64_t hash) noexcept {
        return buckets_[hash >> (64 - std::countr_zero(buckets_.size()))];
    }
    // Each new bucket takes items from only one old bucket, so their order stays.
    [[gnu::noinline]] void grow() noexcept try {
        std::vector<Bucket> old(4 * buckets_.size());
        old.swap(buckets_);
        for (const Bucket& bucket : old)
            bucket.for_each([this](Item& item) { bucket_for(item.hash).push_back(item); });
    } catch (const std::bad_alloc&) {
        // The next insertion tries again.
    }

    std::vector<Bucket> buckets_ = std::vector<Bucket>(16);
    std::size_t size_ = 0;
};

}  // namespace ferry::tagged
