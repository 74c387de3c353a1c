// A FIFO queue in a fixed ring buffer, for one thread at a time. The caller must not overfill it.
#pragma once

#include <array>
#include <cstddef>

namespace ferry {

template <typename T, std::size_t Capacity>
class BoundedQueue {
public:
    [[nodiscard]] bool empty() const noexcept { return pushed_ == popped_; }
    [[nodiscard]] bool full() const noexcept { return pushed_ - popped_ == Capacity; }
    [[nodiscard]] std::size_t size() const noexcept { return pushed_ - popped_; }
    [[nodiscard]] T& operator[](std::size_t index) noexcept {
        return entries_[(popped_ + index) % Capacity];
    }
    [[nodiscard]] const T& operator[](std::size_t index) const noexcept {
        return entries_[(popped_ + index) % Capacity];
    }
    [[nodiscard]] T& front() noexcept { return entries_[popped_ % Capacity]; }
    /// How many entries have ever been popped, which is also the number of the front entry.
    [[nodiscard]] std::size_t popped() const noexcept { return popped_; }
    [[nodiscard]] std::size_t pushed() const noexcept { return pushed_; }

    void push(const T& entry) noexcept { entries_[pushed_++ % Capacity] = entry; }
    T pop() noexcept { return entries_[popped_++ % Capacity]; }

private:
    std::size_t pushed_ = 0;
    std::size_t popped_ = 0;
    std::array<T, Capacity> entries_{};
};

}  // namespace ferry
