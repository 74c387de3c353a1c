#include "registration_cache.hpp"

#include <algorithm>

namespace ferry::openib {
namespace {

// A lookup that misses walks them all, which at this length still costs far less than registering.
constexpr std::size_t max_entries = 1024;

Bytes memory_of(const ibv_mr& region) noexcept {
    return {static_cast<const std::byte*>(region.addr), region.length};
}

std::uintptr_t address_of(const std::byte* byte) noexcept {
    return reinterpret_cast<std::uintptr_t>(byte);
}

}  // namespace

SharedRegion register_in_place(ibv_pd* domain, Bytes memory, unsigned access) noexcept try {
    return MemoryRegion(ibv_reg_mr_iova2(domain, const_cast<std::byte*>(memory.data()),
                                         memory.size(), address_of(memory.data()),
                                         access | relaxed_ordering));
} catch (const std::bad_alloc&) {
    return nullptr;
}

void RegistrationCache::set_enabled(bool is_enabled) noexcept {
    is_enabled_ = is_enabled;
    clear();
}

SharedRegion RegistrationCache::find_or_register(ibv_pd* domain, Bytes memory) noexcept try {
    if (!takes(memory.size())) return nullptr;
    collect();
    const auto found = std::ranges::find_if(entries_, [&](const SharedRegion& each) {
        const Bytes held = memory_of(*each);
        return each->pd == domain && address_of(held.data()) <= address_of(memory.data()) &&
               address_of(memory.data()) + memory.size() <= address_of(held.data()) + held.size();
    });
    if (found != entries_.end()) {
        entries_.splice(entries_.begin(), entries_, found);
        return entries_.front();
    }
    // To evict what a transfer is using would unpin nothing, and its next chunk would register it
    // again.
    const auto has_room = [&] {
        return bytes_ + memory.size() <= max_bytes_ && entries_.size() < max_entries;
    };
    for (auto entry = entries_.end(); !has_room() && entry != entries_.begin();) {
        if ((--entry)->use_count() == 1) entry = drop(entry);
    }
    if (!has_room()) return nullptr;
    SharedRegion region =
        register_in_place(domain, memory, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ);
    if (!region) return nullptr;
    entries_.push_front(region);
    bytes_ += memory.size();
    return region;
} catch (const std::bad_alloc&) {
    return nullptr;
}

bool RegistrationCache::clear() noexcept {
    entries_.clear();
    return std::exchange(bytes_, 0) > 0;
}

RegistrationCache::Entries::iterator RegistrationCache::drop(Entries::iterator entry) noexcept {
    bytes_ -= (*entry)->length;
    return entries_.erase(entry);
}

void RegistrationCache::forget(Bytes memory) noexcept {
    const Range range{address_of(memory.data()), address_of(memory.data()) + memory.size()};
    if (is_list_busy_.test_and_set(std::memory_order_acquire)) {
        forgets_all_.store(true, std::memory_order_relaxed);
    } else {
        Range& last = forgotten_.back();
        if (forgotten_count_ < forgotten_.size()) {
            forgotten_[forgotten_count_++] = range;
        } else {
            last = {std::min(last.begin, range.begin), std::max(last.end, range.end)};
        }
        is_list_busy_.clear(std::memory_order_release);
    }
    has_forgotten_.store(true, std::memory_order_release);
}

// Deregistering frees memory, and so may call forget(). The list is therefore copied out first.
void RegistrationCache::drop_forgotten() noexcept {
    has_forgotten_.exchange(false, std::memory_order_acquire);
    if (is_list_busy_.test_and_set(std::memory_order_acquire)) return void(clear());
    const auto ranges = forgotten_;
    const std::size_t count = std::exchange(forgotten_count_, 0);
    is_list_busy_.clear(std::memory_order_release);
    if (forgets_all_.exchange(false, std::memory_order_relaxed)) clear();

    for (auto entry = entries_.begin(); entry != entries_.end();) {
        const std::uintptr_t begin = address_of(memory_of(**entry).data());
        const std::uintptr_t end = begin + (*entry)->length;
        const auto overlaps = [&](Range range) { return range.begin < end && begin < range.end; };
        entry = std::ranges::any_of(std::span(ranges).first(count), overlaps) ? drop(entry)
                                                                              : std::next(entry);
    }
}

}  // namespace ferry::openib
