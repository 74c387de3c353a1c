// A FIFO byte buffer whose contents are always contiguous. It grows on demand, so a steady load
// allocates nothing, and an idle peer costs almost no memory. On the data path.
#pragma once

#include <ferry/ferry.hpp>

namespace ferry::session {

/// A byte's address keeps its remainder modulo 8 when the contents move.
class ByteQueue {
public:
    [[nodiscard]] Bytes contents() const noexcept { return {storage_.get() + head_, size()}; }
    [[nodiscard]] std::size_t size() const noexcept { return tail_ - head_; }
    [[nodiscard]] bool empty() const noexcept { return tail_ == head_; }

    /// Room for `size` more bytes, or null if memory has run out. The contents may move.
    std::byte* reserve(std::size_t size) noexcept {
        if (capacity_ - tail_ < size && !make_room(size)) return nullptr;
        return storage_.get() + tail_;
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

    std::unique_ptr<std::byte[]> storage_;  // NOLINT(*-avoid-c-arrays): a vector would zero it.
    std::size_t capacity_ = 0;
    std::size_t head_ = 0;
    std::size_t tail_ = 0;
};

}  // namespace ferry::session
