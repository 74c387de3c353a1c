// A FIFO queue in a ring buffer, for one thread at a time. It has room for `Initial` entries
// without allocating, and doubles up to `Capacity`. Both are powers of two.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <memory>
#include <new>

namespace ferry {

template <typename T, std::size_t Capacity, std::size_t Initial = Capacity>
class BoundedQueue {
    static_assert(std::has_single_bit(Capacity) && std::has_single_bit(Initial));

public:
    BoundedQueue() = default;
    BoundedQueue(BoundedQueue&&) = delete;

    [[nodiscard]] bool empty() const noexcept { return pushed_ == popped_; }
    [[nodiscard]] bool full() const noexcept { return size() == Capacity; }
    [[nodiscard]] std::size_t size() const noexcept { return pushed_ - popped_; }
    [[nodiscard]] T& operator[](std::size_t index) noexcept {
        return entries_[(popped_ + index) & mask_];
    }
    [[nodiscard]] const T& operator[](std::size_t index) const noexcept {
        return entries_[(popped_ + index) & mask_];
    }
    [[nodiscard]] T& front() noexcept { return (*this)[0]; }
    /// How many entries have ever been popped, which is also the number of the front entry.
    [[nodiscard]] std::size_t popped() const noexcept { return popped_; }
    [[nodiscard]] std::size_t pushed() const noexcept { return pushed_; }

    /// Makes room for a push. False if the queue is full, or memory has run out.
    [[nodiscard]] bool make_room() noexcept { return size() <= mask_ || (!full() && grow()); }
    void push(const T& entry) noexcept { entries_[pushed_++ & mask_] = entry; }
    T pop() noexcept { return entries_[popped_++ & mask_]; }

private:
    using Grown = std::unique_ptr<T[]>;  // NOLINT(*-avoid-c-arrays): a vector would throw.

    [[gnu::noinline]] bool grow() noexcept {
        const std::size_t mask = 2 * mask_ + 1;
        Grown larger(new (std::nothrow) T[mask + 1]);
        if (!larger) return false;
        for (std::size_t at = popped_; at != pushed_; ++at)
            larger[at & mask] = entries_[at & mask_];
        grown_ = std::move(larger);
        entries_ = grown_.get();
        mask_ = mask;
        return true;
    }

    std::size_t pushed_ = 0;
    std::size_t popped_ = 0;
    std::size_t mask_ = Initial - 1;
    std::array<T, Initial> initial_{};
    Grown grown_;
    T* entries_ = initial_.data();
};

}  // namespace ferry
