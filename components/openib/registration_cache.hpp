// Keeps buffers registered after their transfers, within a bound, for as long as the host does not
// report them unmapped. Needs the worker's lock, except for forget().
#pragma once

#include <list>

#include "verbs.hpp"

namespace ferry::openib {

/// A transfer or a key that uses a registration shares it, so it outlasts its eviction.
using SharedRegion = std::shared_ptr<ibv_mr>;

/// Registers memory at its own address. Null if that fails.
SharedRegion register_in_place(ibv_pd* domain, Bytes memory, unsigned access) noexcept;

class RegistrationCache {
public:
    explicit RegistrationCache(std::size_t max_bytes) noexcept : max_bytes_(max_bytes) {}

    void set_enabled(bool is_enabled) noexcept;
    /// Whether it would keep a buffer of that size.
    [[nodiscard]] bool takes(std::size_t size) const noexcept {
        return is_enabled_ && size <= max_bytes_;
    }
    /// A registration that covers the memory, for local writes and remote reads. Null if the cache
    /// has no room for it, or it cannot be registered, as when it is read-only.
    SharedRegion find_or_register(ibv_pd* domain, Bytes memory) noexcept;
    /// Makes room for another registration. False if it held nothing.
    bool clear() noexcept;

    /// Any thread, even within malloc or with the worker's lock held. It never waits.
    void forget(Bytes memory) noexcept;
    /// Unpins what has been forgotten.
    void collect() noexcept {
        if (has_forgotten_.load(std::memory_order_acquire)) [[unlikely]]
            drop_forgotten();
    }

private:
    struct Range {
        std::uintptr_t begin;
        std::uintptr_t end;
    };
    using Entries = std::list<SharedRegion>;

    void drop_forgotten() noexcept;
    Entries::iterator drop(Entries::iterator entry) noexcept;

    std::size_t max_bytes_;
    bool is_enabled_ = false;
    Entries entries_;  // The most recently used come first.
    std::size_t bytes_ = 0;

    // Its acquire and release guard the next two. Whoever finds it taken forgets everything.
    std::atomic_flag is_list_busy_;
    std::array<Range, 32> forgotten_{};
    std::size_t forgotten_count_ = 0;
    std::atomic<bool> forgets_all_{false};    // Ordered by the next.
    std::atomic<bool> has_forgotten_{false};  // forget() releases, and collect() acquires.
};

}  // namespace ferry::openib
