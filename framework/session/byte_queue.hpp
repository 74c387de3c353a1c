// A FIFO byte buffer whose contents are always contiguous. It grows on demand, so a steady load
// allocates nothing, and an idle peer costs almost no memory. Needs the worker's lock.
#pragma once

#include <array>
#include <ferry/ferry.hpp>

namespace ferry::session {

/// A byte's address keeps its remainder modulo 8 when the contents move.
class ByteQueue {
public:
    ByteQueue() = default;
    ByteQueue(ByteQueue&&) = delete;

    [[nodiscard]] Bytes contents() const noexcept { return {storage_ + head_, size()}; }
    [[nodiscard]] std::size_t size() const noexcept { return tail_ - head_; }
    [[nodiscard]] std::size_t capacity() const noexcept { return capacity_; }
    [[nodiscard]] bool empty() const noexcept { return tail_ == head_; }

    /// Room for `size` more bytes, or null if memory has run out. The contents may move.
    std::byte* reserve(std::size_t size) noexcept {
        if (capacity_ - tail_ < size && !make_room(size)) return nullptr;
        return storage_ + tail_;
    }
    void commit(std::size_t size) noexcept { tail_ += size; }
    /// Moves the contents, if need be, to begin at a multiple of 8.
    void align() noexcept;
    /// The bytes stay readable until the next reserve.
    void consume(std::size_t size) noexcept {
        head_ += size;
        if (empty()) head_ = tail_ = head_ % alignment;
    }
    /// Gives back the memory that the contents do not need.
    void trim() noexcept;

private:
    static constexpr std::size_t alignment = 8;

    bool make_room(std::size_t size) noexcept;
    bool move_to(std::size_t capacity) noexcept;

    // A queue that is nearly empty allocates nothing, which would fragment the heap among the
    // large buffers that all peers take turns with.
    alignas(alignment) std::array<std::byte, 640> small_;
    std::unique_ptr<std::byte[]> large_;  // NOLINT(*-avoid-c-arrays): a vector would zero it.
    std::byte* storage_ = small_.data();
    std::size_t capacity_ = small_.size();
    std::size_t head_ = 0;
    std::size_t tail_ = 0;
};

}  // namespace ferry::session
