#include "framework/session/byte_queue.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

namespace ferry::session {
namespace {

constexpr std::size_t least_capacity = 1024;
// Contents move only when they fill at most this share of the buffer, which bounds the bytes moved
// for each byte queued. A larger share would save memory and copy more.
constexpr std::size_t slack = 4;

}  // namespace

void ByteQueue::trim() noexcept {
    const std::size_t enough = std::max(least_capacity, std::bit_ceil(size() + alignment));
    if (enough < capacity_) move_to(enough);
}

void ByteQueue::align() noexcept {
    const std::size_t excess = head_ % alignment;
    if (excess == 0) return;
    std::memmove(&storage_[head_ - excess], &storage_[head_], size());
    head_ -= excess;
    tail_ -= excess;
}

bool ByteQueue::make_room(std::size_t size) noexcept {
    const std::size_t needed = std::max(this->size() * slack, this->size() + size + alignment);
    return move_to(std::max({capacity_, least_capacity, std::bit_ceil(needed)}));
}

bool ByteQueue::move_to(std::size_t capacity) noexcept {
    std::byte* target =
        capacity == capacity_ ? storage_.get() : new (std::nothrow) std::byte[capacity];
    if (target == nullptr) return false;
    const Bytes live = contents();
    head_ %= alignment;
    tail_ = head_ + live.size();
    if (!live.empty()) std::memmove(target + head_, live.data(), live.size());
    if (target != storage_.get()) storage_.reset(target);
    capacity_ = capacity;
    return true;
}

}  // namespace ferry::session
