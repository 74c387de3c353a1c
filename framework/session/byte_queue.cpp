#include "framework/session/byte_queue.hpp"

#include <algorithm>
#include <cstring>

namespace ferry::session {
namespace {

constexpr std::size_t page = 4096;
// Contents move only when they fill at most this share of the buffer, which bounds the bytes moved
// for each byte queued. A larger share would save memory and copy more.
constexpr std::size_t slack = 4;

}  // namespace

void ByteQueue::trim() noexcept {
    if (2 * (size() + page) < capacity_ || (large_ && size() + alignment <= small_.size()))
        move_to(size() + alignment);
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
    return move_to(std::max(capacity_, needed));
}

bool ByteQueue::move_to(std::size_t capacity) noexcept {
    const bool is_small = capacity <= small_.size();
    capacity = is_small ? small_.size() : (capacity + page - 1) / page * page;
    std::byte* target = is_small                ? small_.data()
                        : capacity == capacity_ ? storage_
                                                : new (std::nothrow) std::byte[capacity];
    if (target == nullptr) return false;
    const Bytes live = contents();
    head_ %= alignment;
    tail_ = head_ + live.size();
    if (!live.empty()) std::memmove(target + head_, live.data(), live.size());
    if (target != storage_) large_.reset(is_small ? nullptr : target);
    storage_ = target;
    capacity_ = capacity;
    return true;
}

}  // namespace ferry::session
